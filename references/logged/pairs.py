"""What a preference trainer logs of its pairs."""

from typing import Literal

from torch import Tensor

from rlparity.references.core.reference import Expression
from rlparity.references.core.tokens import Expected, Tokens, over_rows
from rlparity.references.preference.dpo import PairLoss


class ImplicitReward(PairLoss):
    """βc, βr or βh"""

    paper = "arXiv 2305.18290"

    of: Literal["chosen", "rejected", "margins"]

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        return self.beta * {"chosen": c, "rejected": r, "margins": c - r}[self.of]


class ResponseLogProb(Expression):
    """The mean over pairs of log π of the chosen response, or of the rejected one"""

    family = "pairs"

    of: Literal["chosen", "rejected"]

    def formula(self, tokens: Tokens) -> Expected:
        own = tokens.sum_by_row(tokens.logp)[int(self.of == "rejected") :: 2]
        return over_rows(own, tokens.weights("per_row_sum"), "mean")

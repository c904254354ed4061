"""Losses that fit a reward model to ranked pairs."""

from torch import Tensor
from torch.nn.functional import logsigmoid

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Reduction, Tokens, over_rows


class ScorePairs(Reference):
    """A loss for each pair of scores: row 2k is chosen, and a row's score is its slots' sum.

    Unreduced, both rows of a pair carry the pair's loss.
    """

    family = "pairs"

    reduction: Reduction = "mean"

    def pair_loss(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        raise NotImplementedError

    def scores(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        scores = tokens.sum_by_row(tokens.scores)
        return scores[0::2], scores[1::2]

    def __call__(self, tokens: Tokens) -> Expected:
        losses = self.pair_loss(*self.scores(tokens))
        if self.reduction == "none":
            losses = losses.repeat_interleave(2)
        return over_rows(losses, tokens.weights("token_sum"), self.reduction)


class BradleyTerry(ScorePairs):
    """−log σ(chosen score − rejected score)"""

    paper = "Bradley and Terry 1952; arXiv 2009.01325"

    def pair_loss(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        return -logsigmoid(chosen - rejected)


class ByAMargin(BradleyTerry):
    """−log σ(chosen score − rejected score − margin), with the chosen row's reward as the margin"""

    paper = "Llama 2, arXiv 2307.09288"

    def scores(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        chosen, rejected = super().scores(tokens)
        return chosen, rejected + tokens.rewards[0::2]


class SquaredScores(ScorePairs):
    """chosen score² + rejected score²"""

    independent = False

    def pair_loss(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        return chosen**2 + rejected**2


class UncentredScores(ScorePairs):
    """(chosen score + rejected score)²"""

    paper = "arXiv 2312.09244"

    def pair_loss(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        return (chosen + rejected) ** 2

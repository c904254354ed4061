"""Losses on single responses that are labelled good (a reward above 0) or bad."""

from typing import Literal

import torch

from rlparity.references.core.reference import Expression
from rlparity.references.core.tokens import Expected, Tokens, over_rows
from rlparity.references.preference.dpo import row_log_ratios


class KTO(Expression):
    """λ_good · σ(−β(h − z)) for a good response and λ_bad · σ(β(h − z)) for a bad one

    h is the response's log(π/π_ref), and z the field `baseline`, or 0 if it is not `centred`.
    """

    paper = "arXiv 2402.01306; with z = 0, arXiv 2408.06266"

    beta: float
    good_weight: float = 1.0
    bad_weight: float = 1.0
    centred: bool = True
    over_tokens: Literal["sum", "mean"] = "sum"

    def formula(self, tokens: Tokens) -> Expected:
        weights = tokens.weights_in_a_row(self.over_tokens)
        is_good = tokens.rewards > 0
        gain = row_log_ratios(tokens, weights)
        if self.centred:
            gain = gain - tokens.sum_by_row(tokens.weights("per_row_mean") * tokens.baseline)
        good, bad = (-self.beta * gain).sigmoid(), (self.beta * gain).sigmoid()
        losses = torch.where(is_good, self.good_weight * good, self.bad_weight * bad)
        return over_rows(losses, self.beta * weights, "mean")

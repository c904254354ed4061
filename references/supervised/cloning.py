"""Losses that fit demonstrated tokens."""

import math
from typing import Literal

from torch import Tensor
from torch.nn.functional import logsigmoid

from rlparity.references.core.reference import Reference, TokenLoss
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Reduction, Tokens, over_rows


class BehaviourCloning(TokenLoss):
    """−logp of the demonstrated action or token"""

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.logp


class WeightedCloning(TokenLoss):
    """−stopgrad(w) · log min(p, cutoff), with w = p or p · (1 − p)"""

    paper = "arXiv 2508.11408"

    weight: Literal["p", "p(1-p)"]
    cutoff: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        p = tokens.stop_gradient(tokens.logp.exp())
        ceiling = None if self.cutoff is None else math.log(self.cutoff)
        return -(p if self.weight == "p" else p * (1 - p)) * tokens.clip(tokens.logp, None, ceiling)


class ChosenLikelihood(Reference):
    """−logp, averaged over the chosen responses"""

    family = "pairs"

    aggregation: Literal["token_mean", "seq_mean_token_mean"]

    def __call__(self, tokens: Tokens) -> Expected:
        chosen = tokens.row % 2 == 0
        rows = Tokens({}, tokens.row[chosen] // 2, tokens.rows // 2)
        loss = rows.aggregate(-tokens.logp[chosen], self.aggregation, "count")
        return Expected(loss.value, loss.scale, "batch", tokens.weights(self.aggregation))


class MinorSFT(Reference):
    """−log σ(β · log(π/π_ref)), one a row: DPO with no rejected response"""

    independent = False

    beta: float
    over_tokens: Literal["sum", "mean"] = "sum"
    reduction: Reduction = "mean"

    def __call__(self, tokens: Tokens) -> Expected:
        weights = tokens.weights("per_row_sum" if self.over_tokens == "sum" else "per_row_mean")
        log_ratio = tokens.sum_by_row(weights * (tokens.logp - tokens.ref_logp))
        # The log-ratio is a difference of sums of log-probs, and carries their rounding error.
        summed = tokens.sum_by_row(weights * (tokens.logp + tokens.ref_logp).detach().abs())
        noise = 0.01 * self.beta * summed
        spread = 1 + noise[tokens.row] / TERM_FLOOR
        losses = -logsigmoid(self.beta * log_ratio)
        return over_rows(losses, noise, self.beta * weights * spread, self.reduction)

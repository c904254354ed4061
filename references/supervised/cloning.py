"""Losses that fit demonstrated tokens."""

import math
from typing import Literal

from torch import Tensor
from torch.nn.functional import logsigmoid

from rlparity.references.core.reference import Expression, Reference, TokenLoss
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Reduction, Tokens, over_rows
from rlparity.references.preference.dpo import row_log_ratios, row_noise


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
        rows = rows.only(tokens.weights("token_sum")[chosen] > 0)
        loss = rows.aggregate(-tokens.logp[chosen], self.aggregation, "count")
        return Expected(loss.value, loss.scale, "batch", tokens.weights(self.aggregation))


class MinorSFT(Expression):
    """−log σ(β · log(π/π_ref)), one a row: DPO with no rejected response"""

    independent = False

    beta: float
    over_tokens: Literal["sum", "mean"] = "sum"
    reduction: Reduction = "mean"

    def token_weights(self, tokens: Tokens) -> Tensor:
        return tokens.weights_in_a_row(self.over_tokens)

    def formula(self, tokens: Tokens) -> Expected:
        weights = self.token_weights(tokens)
        losses = -logsigmoid(self.beta * row_log_ratios(tokens, weights))
        return over_rows(losses, self.beta * weights, self.reduction)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        noise = self.beta * row_noise(tokens, self.token_weights(tokens))
        reduced = {"none": noise, "sum": noise.sum(), "mean": noise.mean()}[self.reduction]
        return result.widened(reduced, 1 + noise[tokens.row] / TERM_FLOOR)

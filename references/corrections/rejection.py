"""Masks that drop tokens or rows whose ratio ρ, of trained to sampling policy, is far from 1."""

from typing import Literal

from torch import Tensor

from rlparity.references.core.reference import Expression
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Level, Tokens, as_mask, pooled
from rlparity.references.corrections import importance
from rlparity.references.regularisers.kl import kl_estimate


class RatioRejection(Expression):
    """1 where low ≤ ρ ≤ high, and otherwise 0"""

    level: Level = "token"
    low: float | None = None
    """1 / high, unless given."""
    high: float
    between: importance.Between = "old_and_rollout"

    def log_ratio(self, tokens: Tokens) -> Tensor:
        return importance.log_mismatch(tokens, self.between)

    def formula(self, tokens: Tokens) -> Expected:
        log_ratio = pooled(tokens, self.log_ratio(tokens), self.level)
        low = 1 / self.high if self.low is None else self.low
        return as_mask(importance.within_bounds(tokens, log_ratio, low, self.high))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        tokens.widen_edges("bounds", importance.mismatch_size(tokens, self.between, self.level))
        return result


class DivergenceRejection(Expression):
    """1 where the divergence is at most `high`, else 0; k2 = (log ρ)²/2, k3 = ρ − 1 − log ρ"""

    paper = "Schulman 2020, Approximating KL Divergence"

    estimator: Literal["k2", "k3"]
    level: Level = "token"
    high: float
    between: importance.Between = "old_and_rollout"

    def estimates(self, tokens: Tokens) -> Tensor:
        return kl_estimate(tokens, -importance.log_mismatch(tokens, self.between), self.estimator)

    def formula(self, tokens: Tokens) -> Expected:
        divergence = pooled(tokens, self.estimates(tokens), self.level)
        return as_mask(~tokens.exceeds(divergence - self.high, 0.0, edge="high"))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        tokens.widen_edges("high", pooled(tokens, self.estimates(tokens) + TERM_FLOOR, self.level))
        return result

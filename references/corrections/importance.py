"""Corrections for the gap between the policy that sampled and the one that is trained.

ρ is the ratio of the two policies' probabilities. Weights and masks carry no gradient.
"""

from dataclasses import replace
from typing import Literal

from torch import Tensor

from rlparity.references.core.reference import Expression, Reference
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Level, Tokens, by_token, pooled

Between = Literal["old_and_rollout", "new_and_old"]


def log_mismatch(tokens: Tokens, between: Between) -> Tensor:
    if between == "new_and_old":
        return (tokens.logp - tokens.old_logp).detach()
    return (tokens.old_logp - tokens.rollout_logp).detach()


def within_bounds(tokens: Tokens, log_ratio: Tensor, low: float, high: float) -> Tensor:
    """low ≤ ratio ≤ high"""
    log_low, log_high = log_ratio.new_tensor([low, high]).log()
    below = tokens.exceeds(log_low - log_ratio, 0.0, edge="bounds")
    return ~(below | tokens.exceeds(log_ratio - log_high, 0.0, edge="bounds"))


def mismatch_size(tokens: Tokens, between: Between, level: Level) -> Tensor:
    """A sum of log-ratios carries the rounding error of its terms' size."""
    return 1 + 0.1 * pooled(tokens, log_mismatch(tokens, between).abs(), level)


class ImportanceWeight(Expression):
    """min(ρ, high), or with `low` given, ρ within [low, high] and 0 outside"""

    paper = "Ionides 2008, Truncated Importance Sampling; zero outside bounds, arXiv 2510.18855"

    level: Level = "token"
    """ "row_sum" is the product of a row's ratios and "row_mean" their geometric mean."""
    high: float
    low: float | None = None
    normalised: bool = False
    """Divided by their mean: over tokens at token level, and otherwise over non-empty rows."""
    least_mean: float = 0.0
    """Weights whose mean is no larger are not normalised."""
    log_bound: float | None = None
    between: Between = "old_and_rollout"

    def formula(self, tokens: Tokens) -> Expected:
        log_ratio = pooled(tokens, log_mismatch(tokens, self.between), self.level)
        if self.log_bound is not None:
            log_ratio = log_ratio.clamp(-self.log_bound, self.log_bound)
        weight = log_ratio.exp().clamp(max=self.high)
        if self.low is not None:
            weight = weight * within_bounds(tokens, log_ratio, self.low, self.high)
        over = tokens.weights("token_mean" if self.level == "token" else "seq_mean_token_mean")
        if self.normalised and (mean := (over * weight).sum()) > self.least_mean:
            weight = weight / mean
        return by_token(weight)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        size = mismatch_size(tokens, self.between, self.level)
        tokens.widen_edges("bounds", size)
        return replace(result, scale=result.value * size + TERM_FLOOR)


class GatedRatio(Expression):
    """exp(old_logp − rollout_logp) where the gate is 1, and otherwise 0"""

    gate: Reference

    def formula(self, tokens: Tokens) -> Expected:
        return by_token(log_mismatch(tokens, "old_and_rollout").exp() * self.gate(tokens).value)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        return result.widened(TERM_FLOOR)

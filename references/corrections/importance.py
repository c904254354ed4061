"""Corrections for the gap between the policy that sampled and the one that is trained.

ρ is the ratio of the two policies' probabilities. Weights and masks carry no gradient.
"""

from dataclasses import replace
from typing import Literal

from torch import Tensor

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Level, Tokens, pooled

Between = Literal["old_and_rollout", "new_and_old"]


def log_mismatch(tokens: Tokens, between: Between) -> Tensor:
    if between == "new_and_old":
        return (tokens.logp - tokens.old_logp).detach()
    return (tokens.old_logp - tokens.rollout_logp).detach()


def within_bounds(
    tokens: Tokens, log_ratio: Tensor, size: Tensor, low: float, high: float
) -> Tensor:
    """low ≤ ratio ≤ high. A sum of log-ratios carries the rounding error of its terms' size."""
    log_low, log_high = log_ratio.new_tensor([low, high]).log()
    below = tokens.exceeds((log_low - log_ratio) / size, 0.0)
    return ~(below | tokens.exceeds((log_ratio - log_high) / size, 0.0))


class ImportanceWeight(Reference):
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

    def __call__(self, tokens: Tokens) -> Expected:
        mismatch = log_mismatch(tokens, self.between)
        log_ratio = pooled(tokens, mismatch, self.level)
        size = 1 + 0.1 * pooled(tokens, mismatch.abs(), self.level)
        if self.log_bound is not None:
            log_ratio = log_ratio.clamp(-self.log_bound, self.log_bound)
        weight = log_ratio.exp().clamp(max=self.high)
        if self.low is not None:
            weight = weight * within_bounds(tokens, log_ratio, size, self.low, self.high)
        over = tokens.weights("token_mean" if self.level == "token" else "seq_mean_token_mean")
        if self.normalised and (mean := (over * weight).sum()) > self.least_mean:
            weight = weight / mean
        return Expected(weight, weight * size + TERM_FLOOR, "token")


class GatedRatio(Reference):
    """exp(old_logp − rollout_logp) where the gate is 1, and otherwise 0"""

    gate: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        gate = self.gate(tokens)
        weight = log_mismatch(tokens, "old_and_rollout").exp() * gate.value
        return replace(gate, value=weight, scale=weight + TERM_FLOOR)

"""Corrections for the gap between the policy that sampled and the one that is trained.

ρ is the ratio of the two policies' probabilities. Weights and masks carry no gradient.
"""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.base import Reference, TokenLoss
from rlparity.references.divergence import kl_estimate
from rlparity.references.tokens import TERM_FLOOR, Expected, Tokens

Level = Literal["token", "row_sum", "row_mean", "row_max"]
Between = Literal["old_and_rollout", "new_and_old"]


def log_mismatch(tokens: Tokens, between: Between) -> Tensor:
    if between == "new_and_old":
        return (tokens.logp - tokens.old_logp).detach()
    return (tokens.old_logp - tokens.rollout_logp).detach()


def pooled(tokens: Tokens, x: Tensor, level: Level) -> Tensor:
    """For each token, x itself or a statistic of x over its row."""
    if level == "row_max":
        largest = x.new_zeros(tokens.rows).scatter_reduce(
            0, tokens.row, x, "amax", include_self=False
        )
        return largest[tokens.row]
    if level == "token":
        return x
    return tokens.row_sum(x) if level == "row_sum" else tokens.row_mean(x)


def _within(tokens: Tokens, log_ratio: Tensor, size: Tensor, low: float, high: float) -> Tensor:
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
            weight = weight * _within(tokens, log_ratio, size, self.low, self.high)
        over = tokens.weights("token_mean" if self.level == "token" else "seq_mean_token_mean")
        if self.normalised and (mean := (over * weight).sum()) > self.least_mean:
            weight = weight / mean
        return Expected(weight, weight * size + TERM_FLOOR, "token")


class RatioRejection(Reference):
    """1 where low ≤ ρ ≤ high, and otherwise 0"""

    in_words = {("bounds_on", "inverse_ratio"): "Applies the bounds to 1/ρ, not to ρ"}

    level: Level = "token"
    low: float | None = None
    """1 / high, unless given."""
    high: float
    bounds_on: Literal["ratio", "inverse_ratio"] = "ratio"
    between: Between = "old_and_rollout"

    def __call__(self, tokens: Tokens) -> Expected:
        mismatch = log_mismatch(tokens, self.between) * (1 if self.bounds_on == "ratio" else -1)
        size = 1 + 0.1 * pooled(tokens, mismatch.abs(), self.level)
        low = 1 / self.high if self.low is None else self.low
        kept = _within(tokens, pooled(tokens, mismatch, self.level), size, low, self.high).double()
        return Expected(kept, torch.ones_like(kept), "token")


class DivergenceRejection(Reference):
    """1 where the divergence is at most `high`, else 0; k2 = (log ρ)²/2, k3 = ρ − 1 − log ρ"""

    paper = "Schulman 2020, Approximating KL Divergence"

    estimator: Literal["k2", "k3"]
    level: Level = "token"
    high: float
    between: Between = "old_and_rollout"

    def __call__(self, tokens: Tokens) -> Expected:
        each = kl_estimate(tokens, -log_mismatch(tokens, self.between), self.estimator)
        size = pooled(tokens, each + TERM_FLOOR, self.level)
        kept = (
            ~tokens.exceeds((pooled(tokens, each, self.level) - self.high) / size, 0.0)
        ).double()
        return Expected(kept, torch.ones_like(kept), "token")


class Reweighted(Reference):
    """A token loss with each term multiplied by a weight that carries no gradient"""

    loss: TokenLoss
    weight: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        terms = self.loss.terms(tokens) * self.weight(tokens).value
        return self.loss.aggregated(tokens, terms)

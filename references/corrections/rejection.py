"""Masks that drop tokens or rows whose ratio ρ, of trained to sampling policy, is far from 1."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Level, Tokens, pooled
from rlparity.references.corrections.importance import (
    Between,
    log_mismatch,
    within_bounds,
)
from rlparity.references.regularisers.kl import kl_estimate


class RatioRejection(Reference):
    """1 where low ≤ ρ ≤ high, and otherwise 0"""

    level: Level = "token"
    low: float | None = None
    """1 / high, unless given."""
    high: float
    between: Between = "old_and_rollout"

    def log_ratio(self, tokens: Tokens) -> Tensor:
        return log_mismatch(tokens, self.between)

    def __call__(self, tokens: Tokens) -> Expected:
        mismatch = self.log_ratio(tokens)
        size = 1 + 0.1 * pooled(tokens, mismatch.abs(), self.level)
        low = 1 / self.high if self.low is None else self.low
        kept = within_bounds(
            tokens, pooled(tokens, mismatch, self.level), size, low, self.high
        ).double()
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

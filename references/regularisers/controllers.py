"""Coefficients that follow a measurement from one call to the next."""

from dataclasses import replace
from typing import Self

import torch

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens


class ProportionalKL(Reference):
    """β · (1 + clip(KL / target − 1, ±0.2) · rows / horizon), with the rows' mean k1 as the KL"""

    paper = "arXiv 1909.08593, section 2.2"

    beta: float
    target: float
    horizon: float

    def __call__(self, tokens: Tokens) -> Expected:
        kl = tokens.aggregate(tokens.old_logp - tokens.ref_logp, "seq_mean_token_mean").value
        error = (kl / self.target - 1).clamp(-0.2, 0.2)
        beta = self.beta * (1 + error * tokens.rows / self.horizon)
        return Expected(beta, beta.abs(), "batch")

    def after(self, tokens: Tokens) -> Self:
        return replace(self, beta=float(self(tokens).value))


class SteppedEntropyCoefficient(Reference):
    """clip(c ± delta, low, high): up where the mean entropy is at most the target, or else down"""

    paper = "Skywork-OR1, arXiv 2505.22312"

    coefficient: float
    delta: float
    target: float
    low: float = 0.0
    high: float = 1.0
    was_low: bool = False
    """Whether the entropy of the call before was at most the target."""

    def is_low(self, tokens: Tokens) -> bool:
        mean = tokens.entropy.detach().mean().expand(len(tokens.row))
        return not tokens.exceeds(mean, self.target).any()

    def __call__(self, tokens: Tokens) -> Expected:
        stepped = torch.tensor(self.after(tokens).coefficient, dtype=torch.float64)
        return Expected(stepped, stepped + self.delta, "batch")

    def after(self, tokens: Tokens) -> Self:
        is_low = self.is_low(tokens)
        moved = self.coefficient + (self.delta if is_low else -self.delta)
        return replace(self, coefficient=min(max(moved, self.low), self.high), was_low=is_low)


class SteppedEntropyBonus(SteppedEntropyCoefficient):
    """−c · the mean entropy, if that of the call before was at most the target"""

    independent = False

    def __call__(self, tokens: Tokens) -> Expected:
        return tokens.aggregate(tokens.entropy, "token_mean") * -(self.coefficient * self.was_low)

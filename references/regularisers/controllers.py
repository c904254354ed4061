"""Coefficients that follow a measurement from one call to the next."""

from dataclasses import replace
from typing import Self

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

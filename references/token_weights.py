"""Weights, one a token, that drop tokens or rows from a loss. They carry no gradient."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from rlparity.references.base import Reference
from rlparity.references.importance import log_mismatch, pooled
from rlparity.references.tokens import TERM_FLOOR, Expected, Tokens


def _keeping(kept: Tensor) -> Expected:
    return Expected(kept.double(), torch.ones(len(kept), dtype=torch.float64), "token")


class HighEntropyTokens(Reference):
    """1 for the given fraction of the batch's tokens with the highest entropy, and otherwise 0"""

    paper = "arXiv 2506.01939"

    fraction: float

    def __call__(self, tokens: Tokens) -> Expected:
        entropy = tokens.entropy.detach()
        threshold = entropy.quantile(1 - self.fraction) if len(entropy) else 0.0
        return _keeping(~tokens.exceeds(threshold - entropy, 0.0))


class BinaryTrustRegion(Reference):
    """1 where the sampled token's divergence, from rollout to old policy, is at most `high`"""

    paper = "arXiv 2602.04879"

    divergence: Literal["kl", "total_variation"]
    level: Literal["token", "row_mean"] = "token"
    high: float
    least_probability: float = 0.0
    """Probabilities are kept this far from 0 and 1."""

    def __call__(self, tokens: Tokens) -> Expected:
        least = self.least_probability
        p, q = (
            x.detach().exp().clamp(least, 1 - least) for x in (tokens.rollout_logp, tokens.old_logp)
        )
        each = (p - q).abs()
        if self.divergence == "kl":
            each = torch.xlogy(p, p / q) + torch.xlogy(1 - p, (1 - p) / (1 - q))
        return _keeping(~tokens.exceeds(pooled(tokens, each, self.level) - self.high, 0.0))


class GatedRatio(Reference):
    """exp(old_logp − rollout_logp) where the gate is 1, and otherwise 0"""

    gate: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        gate = self.gate(tokens)
        weight = log_mismatch(tokens, "old_and_rollout").exp() * gate.value
        return replace(gate, value=weight, scale=weight + TERM_FLOOR)

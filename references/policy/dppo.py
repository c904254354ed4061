"""DPPO: a trust region on how far the sampled token's probability moved, not on its ratio r."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.reference import Reference, TokenLoss
from rlparity.references.core.tokens import Expected, Tokens, as_mask, pooled
from rlparity.references.policy.ppo import importance_ratio
from rlparity.references.policy.taught import TaughtLoss


def moved(tokens: Tokens) -> Tensor:
    """p − p_old"""
    return tokens.logp.exp() - tokens.old_logp.exp()


def by_advantage(tokens: Tokens, rose: Tensor, fell: Tensor) -> Tensor:
    """Whether the token passed its bound in the direction that A favours."""
    return torch.where(tokens.advantages > 0, rose, fell)


def gated_surrogate(tokens: Tokens, signal: Tensor, dropped: Tensor, kl_tau: float) -> Tensor:
    log_ratio = tokens.logp - tokens.old_logp
    return -signal * ~dropped * log_ratio.exp() + kl_tau * log_ratio**2


class DPPO(TokenLoss):
    """−adv_tau · A · r, unless p moved past its bound in A's direction, + kl_tau · (log r)²"""

    paper = "arXiv 2602.04879; squared log-ratio, arXiv 2602.02276"

    mask_low: float
    mask_high: float
    adv_tau: float = 1.0
    kl_tau: float = 0.0

    def terms(self, tokens: Tokens) -> Tensor:
        rose = tokens.exceeds(moved(tokens), self.mask_high)
        dropped = by_advantage(tokens, rose, tokens.exceeds(-moved(tokens), self.mask_low))
        return gated_surrogate(tokens, self.adv_tau * tokens.advantages, dropped, self.kl_tau)


class ProbabilityGated(TaughtLoss):
    """−S·r where −low ≤ p − p_old ≤ high, + kl_tau·(log r)²; S mixes A and a teacher's log-ratio"""

    mask_low: float
    mask_high: float | None
    gate: Literal["both_sides", "by_advantage"] = "both_sides"
    """ "by_advantage" applies only the bound in the direction of A, as DPPO does."""

    def terms(self, tokens: Tokens) -> Tensor:
        fell, high = tokens.exceeds(-moved(tokens), self.mask_low), self.mask_high
        rose = torch.zeros_like(fell) if high is None else tokens.exceeds(moved(tokens), high)
        dropped = rose | fell if self.gate == "both_sides" else by_advantage(tokens, rose, fell)
        return gated_surrogate(tokens, self.signal(tokens), dropped, self.kl_tau)


class BinaryDPPO(TokenLoss):
    """−A · r, unless the token's binary divergence passed its bound in A's direction"""

    paper = "arXiv 2602.04879"

    divergence: Literal["tv", "kl"]
    mask_low: float
    mask_high: float
    form: Literal["ratio", "weighted_logp"] = "ratio"
    """ "weighted_logp" writes r as stopgrad(r) · logp: the same gradient, and another value."""
    ratio_cap: float | None = None
    eps: float = 0.0
    """Added to 1 − p inside the KL's logarithm."""

    def terms(self, tokens: Tokens) -> Tensor:
        ratio = tokens.clip(importance_ratio(tokens), None, self.ratio_cap)
        if self.form == "weighted_logp":
            ratio = tokens.stop_gradient(ratio) * tokens.logp
        step = moved(tokens)
        if self.divergence == "tv":
            rose, fell = tokens.exceeds(step, self.mask_high), tokens.exceeds(-step, self.mask_low)
        else:
            q, log_ratio = tokens.old_logp.exp(), tokens.logp - tokens.old_logp
            kl = step.sign() * (torch.xlogy(1 - q, self.ratio_of_rest(tokens)) - q * log_ratio)
            rose = tokens.exceeds(kl - self.mask_high, 0.0, edge="rose")
            fell = tokens.exceeds(-kl - self.mask_low, 0.0, edge="fell")
        return -tokens.advantages * ratio * ~by_advantage(tokens, rose, fell)

    def ratio_of_rest(self, tokens: Tokens) -> Tensor:
        return (1 - tokens.old_logp.exp() + self.eps) / (1 - tokens.logp.exp() + self.eps)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        # Near p = 1 the KL's logarithm magnifies the rounding error of 1 − p.
        noise = 0.1 * (1 + self.ratio_of_rest(tokens).nan_to_num(1.0).clamp(max=1e7))
        tokens.widen_edges("rose", self.mask_high + noise)
        tokens.widen_edges("fell", self.mask_low + noise)
        return result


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
        return as_mask(~tokens.exceeds(pooled(tokens, each, self.level) - self.high, 0.0))


class CappedDPPO(DPPO):
    """DPPO with min(r, ratio_cap) for r"""

    ratio_cap: float

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio = tokens.logp - tokens.old_logp
        penalty, ratio = self.kl_tau * log_ratio**2, log_ratio.exp()
        share = tokens.clip(ratio, None, self.ratio_cap) / ratio
        return (super().terms(tokens) - penalty) * share + penalty

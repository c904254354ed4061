"""DPPO: a trust region on how far the sampled token's probability moved, not on its ratio r."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.reference import Reference, TokenLoss
from rlparity.references.core.tokens import Expected, Tokens, as_mask, pooled
from rlparity.references.policy.ppo import importance_ratio
from rlparity.references.policy.taught import TaughtLoss


class DPPO(TokenLoss):
    """−adv_tau · A · r, unless p moved past its bound in A's direction, + kl_tau · (log r)²"""

    paper = "arXiv 2602.04879; squared log-ratio, arXiv 2602.02276"

    mask_low: float
    mask_high: float
    adv_tau: float = 1.0
    kl_tau: float = 0.0

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio, advantage = tokens.logp - tokens.old_logp, tokens.advantages
        moved = tokens.logp.exp() - tokens.old_logp.exp()
        rose, fell = tokens.exceeds(moved, self.mask_high), tokens.exceeds(-moved, self.mask_low)
        kept = ~torch.where(advantage > 0, rose, fell)
        return -self.adv_tau * advantage * kept * log_ratio.exp() + self.kl_tau * log_ratio**2


class ProbabilityGated(TaughtLoss):
    """−S·r where −low ≤ p − p_old ≤ high, + kl_tau·(log r)²; S mixes A and a teacher's log-ratio"""

    mask_low: float
    mask_high: float | None
    gate: Literal["both_sides", "by_advantage"] = "both_sides"
    """ "by_advantage" applies only the bound in the direction of A, as DPPO does."""

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio, moved = tokens.logp - tokens.old_logp, tokens.logp.exp() - tokens.old_logp.exp()
        fell = tokens.exceeds(-moved, self.mask_low)
        rose = torch.zeros_like(fell)
        if self.mask_high is not None:
            rose = tokens.exceeds(moved, self.mask_high)
        dropped = rose | fell
        if self.gate == "by_advantage":
            dropped = torch.where(tokens.advantages > 0, rose, fell)
        return -self.signal(tokens) * ~dropped * log_ratio.exp() + self.kl_tau * log_ratio**2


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
        rose, fell = self.passed(tokens, 1, self.mask_high), self.passed(tokens, -1, self.mask_low)
        return -tokens.advantages * ratio * ~torch.where(tokens.advantages > 0, rose, fell)

    def passed(self, tokens: Tokens, direction: int, bound: float) -> Tensor:
        p, q = tokens.logp.detach().exp(), tokens.old_logp.detach().exp()
        moved = direction * (p - q)
        if self.divergence == "tv":
            return tokens.exceeds(moved, bound)
        rest = (1 - q + self.eps) / (1 - p + self.eps)
        kl = q * (tokens.old_logp - tokens.logp).detach() + torch.xlogy(1 - q, rest)
        # Near p = 1 the logarithm magnifies the rounding error of 1 − p.
        size = bound + 0.1 * (1 + rest.nan_to_num(1.0).clamp(max=1e7))
        return tokens.exceeds((moved.sign() * kl - bound) / size, 0.0)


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

"""Policy losses that restrain the tokens whose log-prob covaries most with their advantage."""

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Expected, Tokens
from rlparity.references.policy.ppo import clipped_surrogate, importance_ratio


def covariance(tokens: Tokens) -> Tensor:
    """(logp − mean logp) · (A − mean A), with means over the batch's valid tokens."""
    logp, advantage = tokens.logp.detach(), tokens.advantages.detach()
    return (logp - logp.mean()) * (advantage - advantage.mean())


def _above(tokens: Tokens, threshold: float | Tensor) -> Tensor:
    return tokens.exceeds(covariance(tokens) - threshold, 0.0, edge="covariance")


class CovarianceLoss(TokenLoss):
    """A loss that restrains a fraction of the batch's valid tokens, and at least one"""

    paper = "arXiv 2505.22617"
    independent = False  # How the budget is rounded is in no paper.

    fraction: float

    def budget(self, tokens: Tokens) -> int:
        return max(int(self.fraction * len(tokens.row)), 1)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        # Both factors are differences, and carry the rounding error of what was subtracted.
        logp, advantage = tokens.logp.abs(), tokens.advantages.abs()
        size = (logp + logp.mean()) * (advantage + advantage.mean())
        tokens.widen_edges("covariance", size + 1e-30)
        return result


class KLCov(CovarianceLoss):
    """−r·A, plus kl_coef · |log r| on the fraction of tokens with the largest covariance"""

    kl_coef: float

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio = tokens.logp - tokens.old_logp
        tokens.kink(log_ratio, 0.0)
        chosen, budget = torch.ones_like(log_ratio, dtype=torch.bool), self.budget(tokens)
        if budget < len(tokens.row):
            chosen = _above(tokens, covariance(tokens).topk(budget + 1).values[-2:].mean())
        return -tokens.advantages * log_ratio.exp() + self.kl_coef * chosen * log_ratio.abs()


class ClipCov(CovarianceLoss):
    """PPO without a random fraction of the unclipped tokens whose covariance is within bounds"""

    signed = ("cov_low",)

    clip_low: float
    clip_high: float
    cov_low: float
    cov_high: float

    def terms(self, tokens: Tokens) -> Tensor:
        ratio, advantage = importance_ratio(tokens), tokens.advantages
        surrogate = clipped_surrogate(tokens, ratio, advantage, self.clip_low, self.clip_high)
        in_bounds = _above(tokens, self.cov_low) & ~_above(tokens, self.cov_high)
        overshoot = torch.where(
            advantage > 0, ratio - 1 - self.clip_high, 1 - self.clip_low - ratio
        )
        clipped = tokens.exceeds(torch.where(in_bounds, overshoot, 1.0), 0.0) & (advantage != 0)
        candidates = in_bounds & ~clipped
        # Where chance decides among them, each stands on an edge at which either result is right.
        undecided = candidates & (candidates.sum() > self.budget(tokens))
        tokens.kink((~undecided).double(), 0.0, jumps=True)
        return -surrogate * ~candidates

"""Policy losses with one importance ratio a token: r = exp(logp − old_logp)."""

from dataclasses import replace

import torch
from torch import Tensor

from rlparity.references.base import TokenLoss
from rlparity.references.tokens import Expected, Tokens


def importance_ratio(tokens: Tokens) -> Tensor:
    return (tokens.logp - tokens.old_logp).exp()


def clipped_surrogate(
    tokens: Tokens, ratio: Tensor, advantage: Tensor, low: float | None, high: float | None
) -> Tensor:
    """min(r·A, clip(r, 1 − low, 1 + high)·A), by cases so that no tie splits the gradient."""
    capped = tokens.clip(ratio, None, None if high is None else 1 + high)
    floored = tokens.clip(ratio, None if low is None else 1 - low, None)
    return advantage * torch.where(advantage > 0, capped, floored)


class Reinforce(TokenLoss):
    """−A · logp"""

    paper = "Williams 1992"

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.advantages * tokens.logp


class PPO(TokenLoss):
    """−min(r·A, clip(r, 1 − low, 1 + high)·A), and where A < 0 at most −dual_clip·A"""

    paper = "arXiv 1707.06347; dual clip, arXiv 1912.09729"

    clip_low: float | None
    clip_high: float | None
    dual_clip: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        ratio, advantage = importance_ratio(tokens), tokens.advantages
        ratio = torch.where(advantage < 0, tokens.clip(ratio, None, self.dual_clip), ratio)
        return -clipped_surrogate(tokens, ratio, advantage, self.clip_low, self.clip_high)


class CISPO(TokenLoss):
    """−stopgrad(clip(r, 1 − low, 1 + high)) · A · logp"""

    paper = "arXiv 2506.13585"

    clip_low: float | None = None
    clip_high: float | None

    def terms(self, tokens: Tokens) -> Tensor:
        low = None if self.clip_low is None else 1 - self.clip_low
        high = None if self.clip_high is None else 1 + self.clip_high
        weight = tokens.stop_gradient(tokens.clip(importance_ratio(tokens), low, high))
        return -weight * tokens.advantages * tokens.logp


class SAPO(TokenLoss):
    """−(4/τ) · sigmoid(τ(r − 1)) · A, with τ chosen by the sign of A"""

    paper = "arXiv 2511.20347"

    tau_positive: float
    tau_negative: float

    def terms(self, tokens: Tokens) -> Tensor:
        advantage = tokens.advantages
        tau = torch.where(advantage > 0, advantage.new_tensor(self.tau_positive), self.tau_negative)
        return -4 / tau * torch.sigmoid(tau * (importance_ratio(tokens) - 1)) * advantage

    def aggregated(self, tokens: Tokens, terms: Tensor) -> Expected:
        # A sigmoid's slope is σ(1 − σ). Near σ = 1 its rounding stays, and grows with |A|.
        expected = super().aggregated(tokens, terms)
        assert expected.weights is not None
        return replace(expected, weights=expected.weights * tokens.advantages.abs().clamp(min=1))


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

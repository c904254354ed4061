"""Importance-weighted policy gradients that drop tokens instead of clipping them."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.base import Reference, TokenLoss
from rlparity.references.tokens import Expected, Tokens


class TaughtLoss(TokenLoss):
    """A loss whose signal is S = adv_tau · A + teacher_tau · stopgrad(ref_logp − logp)."""

    independent = False

    adv_tau: float = 1.0
    teacher_tau: float = 0.0
    kl_tau: float = 0.0

    def signal(self, tokens: Tokens) -> Tensor:
        signal = torch.zeros_like(tokens.logp)
        if self.adv_tau:
            signal = signal + self.adv_tau * tokens.advantages
        if self.teacher_tau:
            signal = signal + self.teacher_tau * tokens.stop_gradient(tokens.ref_logp - tokens.logp)
        return signal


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


class RatioGated(TaughtLoss):
    """−stopgrad(r · (S − kl_tau · log r)) · logp, where r and its row stay within their bounds"""

    token_low: float
    token_high: float
    geometric_low: float
    geometric_high: float
    """Bounds on the row's geometric mean ratio."""
    row_low: float
    row_high: float
    """One token beyond these drops its whole row."""
    row_ratio_cap: float | None = None
    """If set, the weight is the product of the row's ratios, at most this."""

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio = tokens.logp - tokens.old_logp
        ratio, geometric = log_ratio.exp(), tokens.row_mean(log_ratio).exp()
        dropped = (
            _outside(tokens, ratio, self.token_low, self.token_high)
            | _outside(tokens, geometric, self.geometric_low, self.geometric_high)
            | (tokens.row_sum(_outside(tokens, ratio, self.row_low, self.row_high).double()) > 0)
        )
        if self.row_ratio_cap is not None:
            ratio = tokens.row_sum(log_ratio).exp().clamp(max=self.row_ratio_cap)
        weight = ratio.masked_fill(dropped, 0.0) * (self.signal(tokens) - self.kl_tau * log_ratio)
        return -tokens.stop_gradient(weight) * tokens.logp


def _outside(tokens: Tokens, ratio: Tensor, low: float, high: float) -> Tensor:
    above = tokens.exceeds(ratio, high)
    return above | tokens.exceeds(-ratio, -low) if low else above


class WeightedComponent(Reference):
    """Σ wₜ · termₜ / the number of tokens with wₜ ≠ 0, with w the batch's field `weights`"""

    inner: TokenLoss
    weights: str

    def __call__(self, tokens: Tokens) -> Expected:
        weights = getattr(tokens, self.weights)
        members = max(int(weights.count_nonzero()), 1)
        terms = (weights * self.inner.terms(tokens)).masked_fill(weights == 0, 0.0)
        return tokens.aggregate(terms, "token_sum") * (1 / members)

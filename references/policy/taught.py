"""Policy gradients that learn from a teacher's log-probs (ref_logp) beside the advantage."""

import torch
from torch import Tensor

from rlparity.references.core.groups import Groups
from rlparity.references.core.reference import Reference, TokenLoss
from rlparity.references.core.tokens import Expected, Tokens, as_mask, by_token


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


class SampledDistillation(TokenLoss):
    """−w · stopgrad(ref_logp − logp) · logp, whose gradient estimates the reverse KL's

    w = 1 + early_bonus · the share of the row's |ref_logp − logp| that lies at or after the token.
    """

    early_bonus: float = 0.0

    @property
    def independent(self) -> bool:
        return not self.early_bonus and super().independent

    def terms(self, tokens: Tokens) -> Tensor:
        gap = tokens.stop_gradient(tokens.ref_logp - tokens.logp)
        to_come = tokens.discounted_sum(gap.abs(), 1.0) / tokens.row_sum(gap.abs()).clamp(min=1e-30)
        return -(1 + self.early_bonus * to_come) * gap * tokens.logp


class Demonstrated(Reference):
    """1 where another row of the group, or with `own` any, has a reward of `success` or more"""

    paper = "arXiv 2601.20802"
    signed = ("success",)

    success: float
    own: bool = False

    def __call__(self, tokens: Tokens) -> Expected:
        solved = (tokens.rewards >= self.success).double()
        demonstrations = Groups(tokens.group).sum(solved) - (0 if self.own else solved)
        return as_mask((demonstrations > 0)[tokens.row])


class SelfDistillationWeight(Reference):
    """min(r, cap), or 1 with no cap; with `gated`, times the batch's field `demonstrated`"""

    cap: float | None = None
    gated: bool = False

    def __call__(self, tokens: Tokens) -> Expected:
        ratio = tokens.stop_gradient(tokens.logp - tokens.old_logp).exp()
        weight = ratio.clamp(max=self.cap) if self.cap else torch.ones_like(ratio)
        return by_token(weight * tokens.demonstrated if self.gated else weight)


def _outside(tokens: Tokens, ratio: Tensor, low: float, high: float) -> Tensor:
    above = tokens.exceeds(ratio, high)
    return above | tokens.exceeds(-ratio, -low) if low else above

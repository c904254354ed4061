"""Policy gradients that learn from a teacher's log-probs (ref_logp) beside the advantage."""

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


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


def _outside(tokens: Tokens, ratio: Tensor, low: float, high: float) -> Tensor:
    above = tokens.exceeds(ratio, high)
    return above | tokens.exceeds(-ratio, -low) if low else above

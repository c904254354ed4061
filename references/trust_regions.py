"""Policy losses that bound an update by something other than PPO's clip."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.base import TokenLoss
from rlparity.references.policy import clipped_surrogate, importance_ratio
from rlparity.references.sequence import GSPOToken
from rlparity.references.tokens import Tokens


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


class DRO(TokenLoss):
    """−A · logp + β/2 · (log r)²"""

    independent = False

    beta: float

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio = tokens.logp - tokens.old_logp
        return -tokens.advantages * tokens.logp + self.beta / 2 * log_ratio**2


class CappedGSPOToken(GSPOToken):
    """GSPO-token with log s at most log_cap; a row beyond the cap has no gradient"""

    log_cap: float

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio = tokens.stop_gradient(tokens.row_mean(tokens.logp - tokens.old_logp))
        log_ratio = log_ratio + tokens.logp - tokens.logp.detach()
        ratio = tokens.clip(log_ratio, None, self.log_cap).exp()
        return -clipped_surrogate(tokens, ratio, tokens.advantages, self.clip_low, self.clip_high)

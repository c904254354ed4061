"""A soft gate on the ratio r = exp(logp − old_logp), in place of a clip."""

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Expected, Tokens
from rlparity.references.policy.ppo import importance_ratio


class SAPO(TokenLoss):
    """−(4/τ) · sigmoid(τ(r − 1)) · A, with τ chosen by the sign of A"""

    paper = "arXiv 2511.20347"

    tau_positive: float
    tau_negative: float

    def tau(self, advantage: Tensor) -> Tensor:
        return torch.where(
            advantage > 0, advantage.new_tensor(self.tau_positive), self.tau_negative
        )

    def terms(self, tokens: Tokens) -> Tensor:
        advantage, tau = tokens.advantages, self.tau(tokens.advantages)
        return -4 / tau * torch.sigmoid(tau * (importance_ratio(tokens) - 1)) * advantage

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        # A sigmoid's slope is σ(1 − σ). Near σ = 1 its rounding stays, and grows with |A|.
        # It grows with r too, until σ rounds to 1 at r ≈ 17/τ.
        size = tokens.advantages.abs() / self.tau(tokens.advantages).clamp(max=1)
        return result.widened(spread=size.clamp(min=1))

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

    def terms(self, tokens: Tokens) -> Tensor:
        advantage = tokens.advantages
        tau = torch.where(advantage > 0, advantage.new_tensor(self.tau_positive), self.tau_negative)
        return -4 / tau * torch.sigmoid(tau * (importance_ratio(tokens) - 1)) * advantage

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        # A sigmoid's slope is σ(1 − σ). Near σ = 1 its rounding stays, and grows with |A|.
        return result.widened(spread=tokens.advantages.abs().clamp(min=1))

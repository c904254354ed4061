"""Losses that fit data: demonstrated tokens, and returns."""

import torch
from torch import Tensor

from rlparity.references.base import TokenLoss
from rlparity.references.tokens import Tokens


class BehaviourCloning(TokenLoss):
    """−logp of the demonstrated action or token"""

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.logp


class ValueLoss(TokenLoss):
    """½ · max((V − R)², (V_old + clip(V − V_old, ±clip) − R)²)"""

    family = "critic"

    clip: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        error = tokens.new_values - tokens.returns
        if self.clip is None:
            return error**2 / 2
        step = tokens.new_values - tokens.values
        clipped_error = tokens.values + tokens.clip(step, -self.clip, self.clip) - tokens.returns
        tokens.kink(error + clipped_error, 0.0)
        clipped_wins = (step.abs() > self.clip) & (clipped_error.abs() > error.abs())
        return torch.where(clipped_wins, clipped_error, error) ** 2 / 2

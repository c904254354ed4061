"""The loss that fits a value head to returns."""

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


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

"""The loss that fits a value head to returns."""

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


def value_error(tokens: Tokens, value: Tensor, clip: float | None) -> Tensor:
    """V − R, or V_old + clip(V − V_old, ±clip) − R where that is further from 0."""
    error = value - tokens.returns
    if clip is None:
        return error
    step = value - tokens.values
    clipped = tokens.values + tokens.clip(step, -clip, clip) - tokens.returns
    tokens.kink(error + clipped, 0.0)
    return torch.where((step.abs() > clip) & (clipped.abs() > error.abs()), clipped, error)


class ValueLoss(TokenLoss):
    """½ · max((V − R)², (V_old + clip(V − V_old, ±clip) − R)²)"""

    family = "critic"

    clip: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        return value_error(tokens, tokens.new_values, self.clip) ** 2 / 2

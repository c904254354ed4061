"""Advantages set against their own spread."""

from dataclasses import replace
from typing import Literal

import torch

from rlparity.references.core.groups import Groups
from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens


class Whitened(Reference):
    """(A − mean) / std, over all valid tokens of the batch"""

    inner: Reference
    std: Literal["sample", "population"] | None = "sample"
    """None only centres."""
    eps: float = 1e-8
    eps_on: Literal["variance", "std", "variance_floor"] = "variance"

    def __call__(self, tokens: Tokens) -> Expected:
        inner = self.inner(tokens)
        if inner.per == "row":
            inner = Expected(inner.value[tokens.row], inner.scale[tokens.row], "token")
        centred = inner.value - tokens.counted(inner.value).mean()
        if self.std is None:
            return replace(inner, value=centred, scale=inner.scale + inner.scale.mean())
        squares = tokens.counted(centred.square())
        variance = squares.sum() / (len(squares) - (self.std == "sample"))
        std = {
            "variance": (variance + self.eps).sqrt(),
            "std": variance.sqrt() + self.eps,
            "variance_floor": variance.clamp(min=self.eps).sqrt(),
        }[self.eps_on]
        value = centred / std
        return replace(inner, value=value, scale=inner.scale.max() / std * (1 + value.abs()))


class StandardisedRows(Reference):
    """(A − mean) / (sample std + eps), over the rows of the batch"""

    family = "groups"

    inner: Reference
    eps: float

    def __call__(self, tokens: Tokens) -> Expected:
        inner, batch = self.inner(tokens), Groups(torch.zeros_like(tokens.group))
        divisor = batch.std(inner.value, "sample") + self.eps
        value = batch.centred(inner.value) / divisor
        return Expected(value, inner.scale.max() / divisor * (1 + value.abs()), "row")


class RowStandardised(Reference):
    """(V − mean) / √max(population variance, eps), within each row"""

    eps: float

    def __call__(self, tokens: Tokens) -> Expected:
        centred = tokens.values - tokens.row_mean(tokens.values)
        std = tokens.row_mean(centred**2).clamp(min=self.eps).sqrt()
        value, size = centred / std, tokens.row_mean(tokens.values.abs())
        return Expected(value, (1 + size / std) * (1 + value.abs()), "token")


class SkippingFlatGroups(Reference):
    """The inner advantage, and 0 in groups whose sample std is at most the threshold"""

    family = "groups"

    inner: Reference
    threshold: float

    def __call__(self, tokens: Tokens) -> Expected:
        inner = self.inner(tokens)
        varied = Groups(tokens.group).std(tokens.rewards, "sample") > self.threshold
        return replace(inner, value=inner.value * varied)

"""Advantages set against their own spread."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.groups import Groups
from rlparity.references.core.reference import Expression, Reference
from rlparity.references.core.tokens import Expected, Tokens, by_token


def _shared(result: Expected) -> Expected:
    """Through the mean and the std, every entry carries the largest error of any."""
    return replace(result, scale=result.scale.max() * (1 + result.value.abs()))


class Whitened(Expression):
    """(A − mean) / std, over all valid tokens of the batch"""

    inner: Reference
    std: Literal["sample", "population"] | None = "sample"
    """None only centres."""
    eps: float = 1e-8
    eps_on: Literal["variance", "std", "variance_floor"] = "variance"

    def formula(self, tokens: Tokens) -> Expected:
        inner = self.inner(tokens)
        if inner.per == "row":
            inner = Expected(inner.value[tokens.row], inner.scale[tokens.row], "token")
        centred = replace(inner, value=inner.value - tokens.counted(inner.value).mean())
        if self.std is None:
            return centred
        squares = tokens.counted(centred.value.square())
        variance = squares.sum() / (len(squares) - (self.std == "sample"))
        std = {
            "variance": (variance + self.eps).sqrt(),
            "std": variance.sqrt() + self.eps,
            "variance_floor": variance.clamp(min=self.eps).sqrt(),
        }
        return centred.over(std[self.eps_on])

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        return result.widened(result.scale.mean()) if self.std is None else _shared(result)


class StandardisedRows(Expression):
    """(A − mean) / (sample std + eps), over the rows of the batch"""

    family = "groups"

    inner: Reference
    eps: float

    def formula(self, tokens: Tokens) -> Expected:
        inner, batch = self.inner(tokens), Groups(torch.zeros_like(tokens.group))
        centred = Expected(batch.centred(inner.value), inner.scale, "row")
        return centred.over(batch.std(inner.value, "sample") + self.eps)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        return _shared(result)


class RowStandardised(Expression):
    """(V − mean) / √max(population variance, eps), within each row"""

    eps: float

    def std(self, tokens: Tokens) -> Tensor:
        centred = tokens.values - tokens.row_mean(tokens.values)
        return tokens.row_mean(centred**2).clamp(min=self.eps).sqrt()

    def formula(self, tokens: Tokens) -> Expected:
        return by_token((tokens.values - tokens.row_mean(tokens.values)) / self.std(tokens))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        magnified = 1 + tokens.row_mean(tokens.values.abs()) / self.std(tokens)
        return replace(result, scale=magnified * (1 + result.value.abs()))


class SkippingFlatGroups(Reference):
    """The inner advantage, and 0 in groups whose sample std is at most the threshold"""

    family = "groups"

    inner: Reference
    threshold: float

    def __call__(self, tokens: Tokens) -> Expected:
        inner = self.inner(tokens)
        varied = Groups(tokens.group).std(tokens.rewards, "sample") > self.threshold
        return replace(inner, value=inner.value * varied)

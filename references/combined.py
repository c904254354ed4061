"""References made of other references."""

from dataclasses import replace
from typing import Literal

from rlparity.references.base import Reference
from rlparity.references.tokens import Expected, Tokens


class Scaled(Reference):
    """factor · inner"""

    signed = ("factor",)

    inner: Reference
    factor: float

    def __call__(self, tokens: Tokens) -> Expected:
        return self.inner(tokens) * self.factor


class Sum(Reference):
    """first + second"""

    first: Reference
    second: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        return self.first(tokens) + self.second(tokens)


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

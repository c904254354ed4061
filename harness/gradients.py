"""Gradients that were made elsewhere, such as in other processes, as a target's own."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class _Carried(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, gradients: list[Tensor], *inputs: Tensor) -> Tensor:
        ctx.gradients = [gradient.to(x) for gradient, x in zip(gradients, inputs, strict=True)]
        return value.clone()

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * outer.max() for gradient in ctx.gradients)


def with_gradients(value: Tensor, gradients: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """A tensor with that value. Each pair is a field of the batch, and its sum's gradient on it."""
    pairs = list(gradients)
    carried: Tensor = _Carried.apply(value.detach(), [g for _, g in pairs], *(x for x, _ in pairs))
    return carried

"""A hand-written backward pass, held against finite differences of its own forward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlparity.api import Outputs, Settings, Twin, with_gradients

Run = Callable[[Any, Settings], Outputs]
STEP = 2.0**-6
CURVATURE, ROUNDING = 0.02, 1e-3
"""How far a gradient may lie outside the slopes: shares of the largest one, and of the output."""


class _Moved:
    def __init__(self, batch: Any, field: str, value: Tensor) -> None:
        self._batch = batch
        setattr(self, field, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)


def within_its_slopes(batch: Any, settings: Settings, *, run: Run, field: str) -> Outputs:
    """The outputs, each with the nearest gradient that its slopes to the left and the right allow.

    Between the two lies any subgradient at a kink. The largest and the smallest entry are tried.
    """
    x = getattr(batch, field)
    point = x.detach().clone().requires_grad_()
    valid = batch.mask.view(*batch.mask.shape, *[1] * (x.dim() - 2)).expand_as(x)

    def total(output: Tensor) -> Tensor:
        return output.where(batch.mask, 0).double().sum() if output.dim() else output.double()

    def forward(at: Tensor = point) -> Outputs:
        return run(_Moved(batch, field, at.clone()), settings)

    def moved(name: str, place: tuple[int, ...], by: float) -> float:
        there = point.detach().clone()
        there[place] += by
        return float(total(forward(there)[name].detach()))

    held: dict[str, Tensor] = {}
    for name, first in forward().items():
        if not (first.requires_grad and valid.any()):
            continue
        # A hand-written backward pass may overwrite what its forward pass saved.
        output = forward()[name] if held else first
        here = float(total(output.detach()))
        (gradient,) = torch.autograd.grad(total(output), point)
        sizes = gradient[valid].abs()
        slack = float(CURVATURE * sizes.max() + ROUNDING * (1 + abs(here) + sizes.sum()))
        ends = torch.stack([sizes.argmax(), sizes.argmin()])
        places, allowed = valid.nonzero()[ends], gradient.clone()
        for place in set(map(tuple, places.tolist())):
            low, high = sorted((moved(name, place, by) - here) / by for by in (-STEP, STEP))
            if not low - slack <= gradient[place] <= high + slack:
                allowed[place] = (low + high) / 2
        held[name] = with_gradients(output, [(x, allowed)])
    return held


def by_finite_differences(
    run: Run, field: str, when: Callable[[Settings], bool] | None = None
) -> Twin:
    """`when` leaves out the settings under which the formula itself stops a gradient."""
    held = partial(within_its_slopes, run=run, field=field)
    name = "finite differences of its own forward pass"
    return Twin(name, held, compares="gradient", when=when, costly=True)

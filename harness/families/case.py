"""A concrete case, a call made from it, and the numbers that come back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from rlparity.families.field import Tensors
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings, Split


@dataclass(frozen=True)
class Call:
    """What a target is given."""

    tensors: Tensors
    settings: Settings
    earlier: tuple[Tensors, ...] = ()
    """Batches on which it is called first."""
    split: Split | None = None
    omit_mask: bool = False
    twin: str | None = None
    watch_frozen: bool = False
    """Frozen fields require grad too, to see whether any reaches them."""
    may_refuse: bool = False
    """Any exception is the target's answer, wherever it was raised."""
    seed: int | None = None
    """For the global generators, so that a target which draws numbers draws the same ones."""

    @property
    def mask(self) -> Tensor:
        return self.tensors["mask"]


@dataclass(frozen=True)
class Case:
    """No tensor of a case is ever written to, so cases share them."""

    tensors: Tensors
    settings: Settings
    """Only those that differ from the defaults."""
    pad: tuple[int, int]
    split: Split
    seed: int
    """Decides the fillers and permutations of the laws."""
    earlier: tuple[Tensors, ...] = ()
    """The batches of the steps before this one."""
    recipe: Recipe | None = None
    origin: Tensor | None = None
    """Of a user's saved batch: each slot's place in the file, counted row by row."""

    @property
    def mask(self) -> Tensor:
        return self.tensors["mask"]

    @property
    def dtype(self) -> torch.dtype:
        return dtype_of(self.tensors)

    def having(self, **tensors: Tensor) -> "Case":
        return replace(self, tensors=self.tensors | tensors)

    def call(self, **how: Any) -> Call:
        return Call(self.tensors, self.settings, self.earlier, **how)


@dataclass(frozen=True)
class Measurement:
    """One output in float64: a scalar, one a row, or rows × width with 0 in the masked slots."""

    value: Tensor
    gradients: Tensors = field(default_factory=dict)

    @cached_property
    def finite(self) -> bool:
        return all(bool(t.isfinite().all()) for t in (self.value, *self.gradients.values()))

    def beside(self, other: "Measurement") -> list[tuple[str, Tensor, Tensor]]:
        """Both gradients of each field. One that is missing is zero."""
        pairs = []
        for name, either in (self.gradients | other.gradients).items():
            both = [each.gradients.get(name) for each in (self, other)]
            first, second = (torch.zeros_like(either) if g is None else g for g in both)
            pairs.append((name, first, second))
        return pairs

    def plus(self, other: "Measurement", times: float = 1.0) -> "Measurement":
        gradients = {name: one + times * two for name, one, two in self.beside(other)}
        return Measurement(self.value + times * other.value, gradients)

    def is_parallel_to(self, other: "Measurement | None") -> bool:
        """Whether the gradients differ by a positive factor at most."""
        if other is None or not (pairs := self.beside(other)):
            return False
        one = torch.cat([gradient.flatten() for _, gradient, _ in pairs])
        two = torch.cat([gradient.flatten() for *_, gradient in pairs])
        return float(one @ two) >= (1 - 1e-8) * float(one.norm() * two.norm()) > 0


@dataclass(frozen=True)
class Variant:
    """A case handed over in another way, which should change nothing."""

    label: str
    call: Call
    restored: Callable[[Measurement], Measurement] = lambda measured: measured
    """From what was measured on the variant to the layout of its case."""
    rows_back: Tensor | None = None
    """Where each of the case's rows went, if they moved."""


def dtype_of(tensors: Tensors) -> torch.dtype:
    return next((x.dtype for x in tensors.values() if x.is_floating_point()), torch.float32)


def cast_to(dtype: torch.dtype, tensors: Tensors) -> Tensors:
    return {name: x.to(dtype) if x.is_floating_point() else x for name, x in tensors.items()}


def jittered(tensors: Tensors, eps: float, seed: int) -> Tensors:
    """Every float moved by up to 4 units in its last place, to show how much rounding matters."""
    generator = torch.Generator().manual_seed(seed)
    return tensors | {
        name: x * (1 + eps * torch.empty_like(x).uniform_(-4, 4, generator=generator))
        for name, x in tensors.items()
        if x.is_floating_point()
    }


def over_slots(mask: Tensor, like: Tensor) -> Tensor:
    """The mask with trailing dimensions of size 1, to broadcast against a slot field."""
    return mask if like.dim() == 2 else mask.reshape(*mask.shape, *[1] * (like.dim() - 2))

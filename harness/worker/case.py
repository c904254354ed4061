"""A concrete case, a call made from it, and their stored forms."""

import math
import struct
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from rlparity.api import Twin
from rlparity.families import Family, Tensors
from rlparity.model.witness import Array, Settings, Split


@dataclass(frozen=True)
class Case:
    tensors: Tensors
    settings: Settings
    """Only those that differ from the defaults."""
    pad: tuple[int, int]
    split: Split
    seed: int
    """Decides the fillers and permutations of the laws."""

    @property
    def mask(self) -> Tensor:
        return self.tensors["mask"]

    @property
    def dtype(self) -> torch.dtype:
        return next(t.dtype for t in self.tensors.values() if t.is_floating_point())

    def having(self, **tensors: Tensor) -> "Case":
        return replace(self, tensors=self.tensors | tensors)

    def keeping_rows(self, family: Family, rows: list[int]) -> "Case":
        position = {row: index for index, row in enumerate(rows)}
        ranks = [[[position[r] for r in part if r in position] for part in k] for k in self.split]
        split = [kept for rank in ranks if (kept := [part for part in rank if part])]
        return replace(self, tensors=select_rows(family, self.tensors, rows), split=split)

    def keeping_columns(self, family: Family, columns: list[int]) -> "Case":
        slots = [name for name in self.tensors if family.axis(name) == "slot"]
        return self.having(**{name: self.tensors[name][:, columns] for name in slots})


@dataclass(frozen=True)
class Call:
    """What a target is given."""

    tensors: Tensors
    settings: Settings
    split: Split | None = None
    omit_mask: bool = False
    twin: Twin | None = None
    watch_frozen: bool = False
    """Frozen fields require grad too, to see whether any reaches them."""

    @property
    def mask(self) -> Tensor:
        return self.tensors["mask"]


def select_rows(family: Family, tensors: Tensors, rows: list[int]) -> Tensors:
    index = torch.tensor(rows)
    return {k: t if family.axis(k) == "shared" else t[index] for k, t in tensors.items()}


def over_slots(mask: Tensor, like: Tensor) -> Tensor:
    """The mask with trailing dimensions of size 1, to broadcast against a slot field."""
    return mask if like.dim() == 2 else mask.reshape(*mask.shape, *[1] * (like.dim() - 2))


def to_array(tensor: Tensor) -> Array:
    if tensor.dtype == torch.float32:
        # The shortest decimals that round back to the same float32.
        return _mapped(tensor.tolist(), _short_float32)
    if tensor.is_floating_point():
        return _mapped(tensor.tolist(), lambda x: x if math.isfinite(x) else str(x))
    return tensor.tolist()


def from_array(array: Array, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        array = _mapped(array, float)
    return torch.tensor(array, dtype=dtype)


def _short_float32(x: float) -> float | str:
    if not math.isfinite(x):
        return str(x)
    short = float(f"{x:.6g}")
    return short if struct.unpack("f", struct.pack("f", short))[0] == x else float(f"{x:.9g}")


def _mapped(array: Array, function: Any) -> Array:
    return [_mapped(x, function) for x in array] if isinstance(array, list) else function(array)

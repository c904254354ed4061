"""A stored witness as a side, and numbers in the form in which they are stored."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from rlparity.families.case import Call, Measurement
from rlparity.families.lora import PARAMETERS, factored
from rlparity.model.witness import Array, Exhibit, Numbers
from rlparity.references.core.tiny_model import noise
from rlparity.worker.sides.side import Observation


@dataclass(frozen=True)
class StoredSide:
    """Answers with what the target gave when the witness was made."""

    exhibit: Exhibit
    output: str

    def __call__(self, call: Call) -> Observation:
        observed = self.exhibit.observed
        outputs = {self.output: from_numbers(observed)} if observed else {}
        return Observation(call, outputs, raised=self.exhibit.raised)


@cache
def _directions() -> dict[str, Tensor]:
    return noise("sketch") | factored(noise("sketch"), noise("start"))


def sketched(measured: Measurement) -> Measurement:
    """A model's gradient is too large to store, so two numbers stand for each parameter tensor:
    its norm, and its component in a fixed direction."""
    gradients = dict(measured.gradients)
    for name, direction in _directions().items():
        if (whole := gradients.get(name)) is not None:
            along = (whole * direction).sum() / direction.norm()
            gradients[name] = torch.stack([whole.norm(), along]).float().double()
    return Measurement(measured.value, gradients)


def to_numbers(measured: Measurement) -> Numbers:
    gradients = {
        name: to_array(gradient.float() if name in PARAMETERS else gradient)
        for name, gradient in sketched(measured).gradients.items()
    }
    return Numbers(value=to_array(measured.value), gradients=gradients)


def from_numbers(stored: Numbers) -> Measurement:
    gradients = {name: from_array(g, torch.float64) for name, g in stored.gradients.items()}
    return Measurement(from_array(stored.value, torch.float64), gradients)


def to_array(tensor: Tensor) -> Array:
    if tensor.dtype == torch.float32:
        return _mapped(tensor.tolist(), _short_float32)
    if tensor.is_floating_point():
        return _mapped(tensor.tolist(), lambda x: x if math.isfinite(x) else str(x))
    return tensor.tolist()


def from_array(array: Array, dtype: torch.dtype) -> Tensor:
    return torch.tensor(_mapped(array, float) if dtype.is_floating_point else array, dtype=dtype)


def _short_float32(x: float) -> float | str:
    """The shortest decimals that round back to the same float32."""
    if not math.isfinite(x):
        return str(x)
    short = float(f"{x:.6g}")
    return short if struct.unpack("f", struct.pack("f", short))[0] == x else float(f"{x:.9g}")


def _mapped(array: Array, function: Callable[[Array], Array]) -> Array:
    return [_mapped(x, function) for x in array] if isinstance(array, list) else function(array)

"""How far apart two numbers may be through rounding alone."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from rlparity.families import Family
from rlparity.families.case import Measurement, over_slots
from rlparity.references.core.tokens import TERM_FLOOR
from rlparity.worker.sides.prediction import Prediction


@dataclass(frozen=True)
class Tolerance:
    relative: float
    edge_band: float
    """Within this relative distance of an edge, either branch may have been taken."""


# Float64 input gets the same constants, because a cast inside the target is invisible.
FULL_PRECISION = Tolerance(relative=1e-4, edge_band=1e-5)
# Rounding a log-ratio near 19 to 8 bits alone moves the ratio by 6.4%.
BFLOAT16 = Tolerance(relative=0.125, edge_band=0.0625)
# The log-probs are a float32 model's, so they are known to 1e-5 and not to their last bit.
THROUGH_A_MODEL = Tolerance(relative=1e-4, edge_band=3e-5)
TOLERANCES = {
    torch.bfloat16: BFLOAT16,
    torch.float32: FULL_PRECISION,
    torch.float64: FULL_PRECISION,
}
MOST_WIDENING = 100
"""A gap of more bounds than this is never put down to the rounding of the inputs."""


@dataclass(frozen=True)
class Ruler:
    """Compares measurements that were made on one mask."""

    family: Family
    mask: Tensor
    tolerance: Tolerance

    def aligned(self, *values: Tensor) -> list[Tensor]:
        """Where some values are given by slot, those given by row are spread over their tokens."""
        if all(value.dim() < 2 for value in values):
            return list(values)
        return [
            (v[:, None] if v.dim() == 1 else v).expand(self.mask.shape)[self.mask] for v in values
        ]

    def value_differs(self, seen: Tensor, expected: Tensor, scale: Tensor) -> bool:
        if seen.dim() == expected.dim() == scale.dim() == 0:
            allowed = self.tolerance.relative * float(scale)
            return math.isfinite(allowed) and not abs(float(seen) - float(expected)) <= allowed
        return bool(self.off_values(seen, expected, scale).any())

    def off_values(self, seen: Tensor, expected: Tensor, scale: Tensor) -> Tensor:
        seen, expected, scale = self.aligned(seen, expected, scale)
        return ~((seen - expected).abs() <= self.tolerance.relative * scale) & scale.isfinite()

    def off_value(self, seen: Measurement, predicted: Prediction, slack: float = 1.0) -> bool:
        if predicted.floor is not None or self.is_on_a_jump(predicted):
            return False
        differs = partial(self.value_differs, seen.value, predicted.value)
        if not differs(scale := slack * predicted.scale):
            return False
        if predicted.noise is None or differs(MOST_WIDENING * scale):
            return True
        return differs(scale + slack * predicted.noise().value / self.tolerance.relative)

    def off_gradient(
        self, seen: Measurement, predicted: Prediction, slack: float = 1.0
    ) -> tuple[str, Tensor] | None:
        """The first field whose gradient differs on a valid token, and the entries that do."""
        if predicted.weights is None:
            return None
        if predicted.floor is not None:
            off = self.off_parameters(seen, predicted, predicted.floor, slack)
            return None if self.is_on_an_edge(predicted) and seen.finite else off
        near = None
        if predicted.kink_distance is not None:
            near = predicted.kink_distance <= self.tolerance.edge_band
        for name, got, wanted in seen.beside(predicted):
            is_slot = self.family.axis(name) == "slot"
            if is_slot:
                floor = TERM_FLOOR * over_slots(predicted.weights, wanted)
                if wanted.dim() > 2:
                    # Entries of one token come from one softmax, and share its rounding error.
                    floor = floor + over_slots(wanted.abs().flatten(2).amax(2), wanted)
            else:
                floor = wanted.abs().max() + predicted.scale.sum()
            gap = (got - wanted).abs()
            allowed = slack * self.tolerance.relative * (wanted.abs() + floor)
            if bool((fine := gap <= allowed).all()):
                continue
            if near is not None:
                fine |= (over_slots(near, got) if is_slot else near.any()) & got.isfinite()
            if is_slot:
                fine |= ~over_slots(self.mask, got)
            if bool(fine.all()):
                continue
            if predicted.noise and bool((fine | (gap <= MOST_WIDENING * allowed)).all()):
                fine |= gap <= allowed + slack * predicted.noise().gradients.get(name, 0.0)
            if not bool(fine.all()):
                return name, ~fine
        return None

    def off_parameters(
        self, seen: Measurement, expected: Measurement, floor: float, slack: float = 1.0
    ) -> tuple[str, Tensor] | None:
        """The first tensor of a step's gradient that differs at its own scale, and where."""
        for name, got, wanted in seen.beside(expected):
            allowed = slack * self.tolerance.relative * (float(wanted.abs().max()) + floor)
            if not bool((fine := (got - wanted).abs() <= allowed).all()):
                return name, ~fine
        return None

    def is_on_an_edge(self, predicted: Prediction) -> bool:
        distance = predicted.kink_distance
        return distance is not None and bool((distance <= self.tolerance.edge_band).any())

    def is_on_a_jump(self, predicted: Prediction) -> bool:
        return predicted.jump_distance <= self.tolerance.edge_band

    def agrees(self, seen: Measurement, predicted: Prediction) -> bool:
        return not self.off_value(seen, predicted) and self.off_gradient(seen, predicted) is None

    def leaking_gradient(self, seen: Measurement, predicted: Measurement | None) -> str | None:
        """The first field with a gradient in a masked slot, beyond what was predicted there."""
        for name, got in seen.gradients.items():
            if self.family.axis(name) != "slot":
                continue
            leak = got[~self.mask]
            if not leak.any():
                continue
            allowed = predicted.gradients.get(name) if predicted else None
            if allowed is not None and allowed[~self.mask].any():
                continue
            # Terms that cancel may leave dust.
            dust = 1e-2 * self.tolerance.relative * got.nan_to_num(0, 0, 0).abs().max()
            if not bool((leak.abs() <= dust).all()):
                return name
        return None

    def own_scale(self, measured: Measurement) -> Tensor:
        """What rounding is relative to where there is no reference: |y| + 1 + Σ|g|."""
        scale = measured.value.abs().max() + 1
        return scale + sum(gradient.abs().sum() for gradient in measured.gradients.values())

    def off_own_gradient(
        self, seen: Measurement, expected: Measurement, valid: bool, masked: bool
    ) -> str | None:
        """The first field whose gradient differs, on valid entries or in masked slots as asked."""
        for name, got, wanted in seen.beside(expected):
            gap = got - wanted
            if self.family.axis(name) != "slot":
                gap = gap * valid
            elif valid != masked:
                gap = gap[self.mask == valid]
            if gap.any() and gap.abs().max() > self.tolerance.relative * self.own_scale(expected):
                return name
        return None

"""What a law expects of a target that has a known fault."""

import math
from dataclasses import replace

import torch

from rlparity.causes.cause import Explanation, Parts
from rlparity.families.case import Call, Measurement, Variant
from rlparity.worker.rule.trial import Trial
from rlparity.worker.sides.side import Observation


def expectations(
    trial: Trial, output: str, causes: Explanation, variant: Variant, observation: Observation
) -> list[Measurement]:
    """What the variant may give. The fault's predicted change is divided or subtracted out."""
    base = trial.base.outputs[output]
    if not causes:
        return [base]
    before, moved = trial.predicted(output, causes), trial.predicted(output, causes, variant)
    if before is None or moved is None:
        # A trainer that is asked to split may deal the rows in an order of its own.
        splits = observation.splits if variant.call.split else [None]
        calls = [replace(variant.call, split=split) for split in splits]
        return [_from_its_own_numbers(trial, output, causes, call) for call in calls]
    if not moved.finite or base.value.shape != before.value.shape:
        return [base]
    after = variant.restored(moved)
    changes = {name: (old, new) for name, old, new in before.beside(after)}

    # Where the reference has no gradient to take a ratio of, the whole result's ratio serves.
    overall = (after.value.sum() / before.value.sum()).nan_to_num(1.0, 1.0, 1.0)

    def shifted(by_ratio: bool) -> Measurement:
        def shift(seen: torch.Tensor, old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
            if not by_ratio:
                return seen + (new - old)
            return torch.where(old != 0, seen * new / old, seen * overall + new)

        gradients = {
            k: shift(g, *changes[k]) if k in changes else g for k, g in base.gradients.items()
        }
        return Measurement(shift(base.value, before.value, after.value), gradients)

    return [shifted(by_ratio=True), shifted(by_ratio=False)]


def _from_its_own_numbers(
    trial: Trial, output: str, causes: Explanation, call: Call
) -> Measurement:
    factor = math.prod(cause.factor(call) / cause.factor(trial.base.call) for cause in causes)
    parts = next(filter(None, (cause.parts(call, None) for cause in causes)), None)
    plain = (parts and _from_parts_alone(trial, output, parts)) or trial.base.outputs[output]
    gradients = {name: gradient * factor for name, gradient in plain.gradients.items()}
    return Measurement(plain.value * factor, gradients)


def _from_parts_alone(trial: Trial, output: str, parts: Parts) -> Measurement | None:
    """The weighted sum of what the target itself gives for each part."""
    base = trial.base.outputs[output]
    value = torch.zeros(())
    gradients = {name: torch.zeros_like(gradient) for name, gradient in base.gradients.items()}
    for rows, weight in parts:
        part = trial.alone(rows)  # A trainer's micro-batch may cut through a group.
        alone = part.base.outputs.get(output) if trial.domain.admits(part.case.tensors) else None
        if alone is None or alone.value.dim():
            return None
        value = value + weight * alone.value
        for name in gradients.keys() & alone.gradients.keys():
            place = ... if trial.family.axis(name) == "shared" else rows
            gradients[name][place] += weight * alone.gradients[name]
    return Measurement(value, gradients)

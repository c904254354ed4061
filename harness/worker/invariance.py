"""Whether a variant of a case gave the same numbers, with any known fault allowed for."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal

import torch

from rlparity.causes.cause import Explanation, Parts
from rlparity.worker.compare import paired_gradients
from rlparity.worker.observe import Measurement
from rlparity.worker.predict import Prediction
from rlparity.worker.trial import Trial
from rlparity.worker.variants import Variant, jittered

Difference = tuple[Literal["value", "gradient"], str]
LAW_SLACK = 2.0
"""Both sides of a law are rounded."""
JITTERS = 4


def difference(
    trial: Trial,
    output: str,
    causes: Explanation,
    variant: Variant,
    seen: Measurement,
    compares: str = "both",
) -> Difference | None:
    base, predicted = trial.base.outputs[output], trial.predicted(output, causes)
    moved = trial.predicted(output, causes, variant) if causes else None
    if predicted is not None and moved is not None:
        ruler = replace(trial.ruler, mask=variant.call.mask)
        if trial.ruler.agrees(base, predicted) and (ruler.agrees(seen, moved) or not moved.finite):
            return None
    seen = variant.restored(seen, trial.family)
    differences = [
        _differs(trial, output, seen, expected, predicted, compares)
        for expected in _expectations(trial, output, causes, variant, predicted, moved)
    ]
    return differences[0] if all(differences) else None


def _expectations(
    trial: Trial,
    output: str,
    causes: Explanation,
    variant: Variant,
    before: Prediction | None,
    moved: Prediction | None,
) -> list[Measurement]:
    """What the variant may give. A known fault's predicted change is divided or subtracted out."""
    base = trial.base.outputs[output]
    if not causes:
        return [base]
    if before is None or moved is None:
        factor = math.prod(c.factor(variant.call) / c.factor(trial.base.call) for c in causes)
        parts = next(
            (found for cause in causes if (found := cause.parts(variant.call, None))), None
        )
        plain = (parts and _from_parts_alone(trial, output, parts)) or base
        gradients = {name: gradient * factor for name, gradient in plain.gradients.items()}
        return [Measurement(plain.value * factor, gradients)]
    if not moved.finite or base.value.shape != before.value.shape:
        return [base]
    after = variant.restored(moved, trial.family)
    changes = {name: (old, new) for name, old, new in paired_gradients(before, after)}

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


def _from_parts_alone(trial: Trial, output: str, parts: Parts) -> Measurement | None:
    """The weighted sum of what the target itself gives for each part."""
    base = trial.base.outputs[output]
    value = torch.zeros(())
    gradients = {name: torch.zeros_like(gradient) for name, gradient in base.gradients.items()}
    for rows, weight in parts:
        alone = trial.alone(rows).base.outputs.get(output)
        if alone is None or alone.value.dim():
            return None
        value = value + weight * alone.value
        for name in gradients.keys() & alone.gradients.keys():
            place = ... if trial.family.axis(name) == "shared" else rows
            gradients[name][place] += weight * alone.gradients[name]
    return Measurement(value, gradients)


def _differs(
    trial: Trial,
    output: str,
    seen: Measurement,
    expected: Measurement,
    predicted: Prediction | None,
    compares: str,
) -> Difference | None:
    ruler, base = trial.ruler, trial.base.outputs[output]
    if compares != "gradient" and _value_differs(trial, output, seen, expected, predicted):
        return "value", ""
    if compares == "value" or not (seen.gradients or expected.gradients):
        return None
    if predicted is not None and predicted.weights is not None:
        yardstick = replace(predicted, gradients=expected.gradients)
        off = ruler.off_gradient(seen, yardstick, LAW_SLACK)
        if off is None or ruler.off_gradient(base, predicted) is None:
            return off and ("gradient", off[0])
    # The reference says nothing of the rounding in a target that is far from it.
    name = ruler.off_own_gradient(seen, expected)
    if name is None or _is_rounding(trial, output, seen, expected, name):
        return None
    return "gradient", name


def _value_differs(
    trial: Trial,
    output: str,
    seen: Measurement,
    expected: Measurement,
    predicted: Prediction | None,
) -> bool:
    ruler, base = trial.ruler, trial.base.outputs[output]
    if predicted is not None:
        if not ruler.off_value(seen, replace(predicted, value=expected.value), LAW_SLACK):
            return False
        if not ruler.off_value(base, predicted):
            return True
    if not ruler.value_differs(seen.value, expected.value, ruler.own_scale(expected)):
        return False
    return not _is_rounding(trial, output, seen, expected)


def _is_rounding(
    trial: Trial, output: str, seen: Measurement, expected: Measurement, field: str | None = None
) -> bool:
    """Whether the value, or a field's gradient, moves about as far when inputs move by a few ulps.

    An ill-conditioned result, such as nearly equal rewards over their std, does.
    """
    base = trial.base.outputs[output]

    def gap(one: Measurement, other: Measurement) -> float:
        if field is None:
            first, second = trial.ruler.aligned(one.value, other.value)
        else:
            first, second = (each.gradients.get(field, torch.zeros(())) for each in (one, other))
        return float((first - second).abs().max())

    if not (seen.finite and expected.finite):
        return False
    moved = gap(seen, expected)
    for draw in range(JITTERS):
        shaken = trial.related(f"jittered {draw}", partial(jittered, trial.case, draw)).base
        measured = shaken.outputs.get(output)
        if measured is None or not measured.finite or measured.value.shape != base.value.shape:
            return False
        noise = gap(measured, base)
        if moved <= 4 * noise:
            return "purity" in trial.subject.target.exempt or not _unrepeatable(trial, output)
        # One draw may move it little by chance, but not a thousand times too little.
        if noise and moved > 1e3 * noise:
            return False
    return False


def _unrepeatable(trial: Trial, output: str) -> bool:
    """Whether the same call gives another value, so that jitter measures no rounding."""
    again = trial.varied("again", lambda: Variant("called again", trial.base.call))[1]
    first, second = trial.base.outputs[output], again.outputs.get(output)
    return second is None or not torch.equal(first.value, second.value)

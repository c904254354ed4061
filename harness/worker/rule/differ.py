"""Whether two sides differ by more than rounding. docs/reference/comparison.md has the reasons."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from rlparity.causes.cause import Explanation
from rlparity.families.case import Measurement, Variant
from rlparity.model.witness import Aspect
from rlparity.worker.rule.tolerance import Ruler
from rlparity.worker.rule.trial import Trial
from rlparity.worker.sides.prediction import JITTERS, UNDEFINED, Prediction
from rlparity.worker.sides.side import Observation
from rlparity.worker.sides.step_prediction import FLOOR

Compares = Literal["both", "value", "gradient"]
BOTH_ARE_ROUNDED = 2.0


class Quantity(NamedTuple):
    """What it is that differs."""

    aspect: Aspect
    field: str = ""
    """Whose gradient, or which input."""
    broken: Literal["ours", "theirs"] | None = None
    """The side that alone raises or is not finite."""
    tied: bool = False
    """It shows only as a zero against a non-zero, on rows of equal rewards."""


def differ(
    trial: Trial,
    output: str,
    ours: Measurement,
    theirs: Measurement,
    compares: Compares = "both",
    *,
    causes: Explanation = (),
    expected: Measurement | None = None,
    slack: float = 1.0,
    masked: bool = True,
) -> Quantity | None:
    """`ours` is what the trial's target gave. `theirs` may come from any side.

    `expected` stands for `ours` where the `causes` are known to move the result. With `masked`,
    a gradient that leaks into masked slots on one side is a difference too.
    """
    ruler, expected = trial.ruler, expected or ours
    aspects: list[Aspect] = ["value", "gradient"] if compares == "both" else [compares]
    if trial.subject.is_update(output):
        aspects = [aspect for aspect in aspects if aspect != "value"]
    if isinstance(theirs, Prediction):
        return next(filter(None, (_off(ruler, ours, theirs, a, slack) for a in aspects)), None)
    first, second = ruler.aligned(expected.value, theirs.value)
    pairs = [("", first, second)] if "value" in aspects else []
    pairs += expected.beside(theirs) if "gradient" in aspects else []
    if all(torch.equal(one, other) for _, one, other in pairs):
        return None
    predicted = None
    if expected.finite and theirs.finite:
        predicted = _yardstick(trial, output, causes, ours)
    else:
        for name, one, other in pairs:
            if not torch.equal(*torch.broadcast_tensors(one.isfinite(), other.isfinite())):
                found = Quantity("gradient" if name else "value", name)
                return _one_sided(found, not expected.finite, not theirs.finite)
        expected, theirs = _finite_part(expected), _finite_part(theirs)
    apart = _apart(trial, output, ours, theirs, expected, predicted, aspects, masked)
    return None if apart and trial.reference(output) is None and trial.may_jump else apart


def _apart(
    trial: Trial,
    output: str,
    ours: Measurement,
    theirs: Measurement,
    expected: Measurement,
    predicted: Prediction | None,
    aspects: list[Aspect],
    masked: bool,
) -> Quantity | None:
    """Of two finite measurements, by more than the rounding of both."""
    ruler = trial.ruler
    if trial.subject.is_update(output):
        # With no reference, the whole gradient's size is all that there is to go by.
        floor = (predicted and predicted.floor) or FLOOR * (1 + float(expected.value))
        apart = ruler.off_parameters(theirs, expected, floor, BOTH_ARE_ROUNDED)
        return apart and Quantity("gradient", apart[0])
    for aspect in aspects:
        # The reference tells how much rounding to expect, but only of a side that agrees with it.
        if predicted is None or not any(
            _follows(ruler, s, predicted, aspect) for s in (ours, theirs)
        ):
            off = _off_own(ruler, theirs, expected, aspect, masked)
            if off and not _is_rounding(trial, output, theirs, expected, off.field):
                return off
            continue
        bounds = replace(predicted, value=expected.value, gradients=expected.gradients)
        if off := _off(ruler, theirs, bounds, aspect, BOTH_ARE_ROUNDED):
            return off
        leaks = masked and aspect == "gradient"
        if leak := leaks and ruler.off_own_gradient(theirs, expected, valid=False, masked=True):
            return Quantity(aspect, leak)
    return None


def differ_on_call(
    trial: Trial, output: str, ours: Observation, theirs: Observation, compares: Compares = "both"
) -> Quantity | None:
    """Of two targets on the same call, where either may also raise or mishandle ties."""
    if ours.declined or theirs.declined:
        return None
    we_raise, they_raise = ours.raised is not None, theirs.raised is not None
    if we_raise or they_raise or trial.invalid_setting is not None:
        # An empty batch may be refused with a ValueError, and with nothing else.
        if we_raise and they_raise and trial.has_empty_row:
            we_raise, they_raise = not ours.refused, not theirs.refused
        once = we_raise != they_raise and output == trial.subject.main_output
        return _one_sided(Quantity("exception"), we_raise, they_raise) if once else None
    if output not in ours.outputs or output not in theirs.outputs:
        return None
    both = ours.outputs[output], theirs.outputs[output]
    if found := differ(trial, output, *both, compares):
        return found
    spoilt = [not each.value.isfinite().all() for each in both]
    if both[0].value.dim() == both[1].value.dim() == 2 and spoilt[0] != spoilt[1]:
        return _one_sided(Quantity("value"), *spoilt)  # In a masked slot, which `differ` skips.
    if compares == "gradient" or not both[0].value.dim() or both[0].value.equal(both[1].value):
        return None
    predicted = _yardstick(trial, output, (), both[0])
    zero = {predicted and zero_on_ties(trial, each, predicted) for each in both}
    return Quantity("value", tied=True) if len(zero) > 1 else None


def off_every_edge(trial: Trial, find: Callable[[Trial], Quantity | None]) -> Quantity | None:
    """A token that lies on an edge may take either branch; moved off it, it may not."""
    found = find(trial)
    in_doubt = found is not None and found.aspect == "gradient" and found.broken is None
    if in_doubt and trial.is_step and trial.predicted(trial.subject.main_output):
        in_doubt = trial.is_on_an_edge  # Two more steps are worth saving.
        # A loss that picks tokens at random has them on an edge wherever they are moved.
        if in_doubt and trial.nudged.is_on_an_edge:
            return None
    return None if in_doubt and find(trial.nudged) is None else found


def zero_on_ties(trial: Trial, seen: Measurement, predicted: Prediction) -> bool | None:
    """No tolerance can see equal rewards, so there the question is whether the result is zero."""
    got, size = _on_ties(trial, seen, predicted)
    return bool((got <= trial.ruler.tolerance.relative * size).all()) if got.numel() else None


def largest_on_ties(trial: Trial, seen: Measurement, predicted: Prediction) -> float:
    """The largest finite result on equal rewards of size 1 at most."""
    got, size = _on_ties(trial, seen, predicted)
    return max(got[(size <= 1) & got.isfinite()].tolist(), default=0.0)


def _on_ties(trial: Trial, seen: Measurement, predicted: Prediction) -> tuple[Tensor, Tensor]:
    """The size of each entry that equal rewards should make 0, and of its reward."""
    ties = trial.transform.ties(trial.case, predicted.read)
    if ties is None or predicted.floor is not None:
        return torch.zeros(0), torch.zeros(0)
    aligned = trial.ruler.aligned(seen.value, predicted.value, *ties)
    got, wanted, tied, size = torch.broadcast_tensors(*aligned)
    tied = tied & (wanted.abs() <= 1e-9 * size)
    return got[tied].abs(), size[tied]


def _one_sided(found: Quantity, ours: bool, theirs: bool) -> Quantity:
    return found if ours == theirs else found._replace(broken="ours" if ours else "theirs")


def _finite_part(measured: Measurement) -> Measurement:
    gradients = {name: g.nan_to_num(0, 0, 0) for name, g in measured.gradients.items()}
    return Measurement(measured.value.nan_to_num(0, 0, 0), gradients)


def _yardstick(
    trial: Trial, output: str, causes: Explanation, ours: Measurement
) -> Prediction | None:
    try:
        predicted = trial.predicted(output, causes) if trial.tokens else None
    except UNDEFINED:
        return None
    fits = predicted and (predicted.value.dim() == 0) == (ours.value.dim() == 0)
    return predicted if fits and predicted and predicted.finite else None


def _follows(ruler: Ruler, seen: Measurement, predicted: Prediction, aspect: Aspect) -> bool:
    predicts = aspect == "value" or predicted.weights is not None
    return predicts and _off(ruler, seen, predicted, aspect) is None


def _off(
    ruler: Ruler, seen: Measurement, predicted: Prediction, aspect: Aspect, slack: float = 1.0
) -> Quantity | None:
    if aspect == "value":
        return Quantity(aspect) if ruler.off_value(seen, predicted, slack) else None
    off = ruler.off_gradient(seen, predicted, slack)
    return off and Quantity(aspect, off[0])


def _off_own(
    ruler: Ruler, seen: Measurement, expected: Measurement, aspect: Aspect, masked: bool
) -> Quantity | None:
    if aspect == "value":
        differs = ruler.value_differs(seen.value, expected.value, ruler.own_scale(expected))
        return Quantity(aspect) if differs else None
    name = ruler.off_own_gradient(seen, expected, valid=True, masked=masked)
    return Quantity(aspect, name) if name else None


def _is_rounding(
    trial: Trial, output: str, seen: Measurement, expected: Measurement, field: str
) -> bool:
    """Whether the value, or a field's gradient, moves about as far when inputs move by a few ulps.

    An ill-conditioned result, such as nearly equal rewards over their std, does.
    """

    def gap(one: Measurement, other: Measurement) -> float:
        both: list[Tensor] = trial.ruler.aligned(one.value, other.value)
        if field:
            both = [each.gradients.get(field, torch.zeros(())) for each in (one, other)]
        return float((both[0] - both[1]).abs().max())

    base, moved = trial.base.outputs.get(output), gap(seen, expected)
    if base is None or not base.finite:
        return False
    for draw in range(JITTERS):
        shaken = trial.related(draw, partial(trial.transform.jittered, trial.case, draw))
        measured = shaken.base.outputs.get(output)
        if measured is None or not measured.finite or measured.value.shape != base.value.shape:
            return False
        noise = gap(measured, base)
        if not field:  # Terms that cancel in the value still show in its gradient.
            noise += sum(float((new - old).abs().sum()) for _, new, old in measured.beside(base))
        if moved <= 4 * noise:
            return trial.subject.draws_random_numbers or _repeats_itself(trial, output)
        # One draw may move it little by chance, but not a thousand times too little.
        if noise and moved > 1e3 * noise:
            return False
    return False


def _repeats_itself(trial: Trial, output: str) -> bool:
    """If the same call gives another result, jitter measures no rounding."""
    again = trial.varied("again", lambda: Variant("called again", trial.case.call()))[1]
    first, second = trial.base.outputs[output], again.outputs.get(output)
    if second is None or not (second.finite and torch.equal(first.value, second.value)):
        return False
    # Not bit for bit, since a GPU's backward pass adds in any order.
    return _off_own(trial.ruler, second, first, "gradient", masked=True) is None

"""Whether two targets gave the same on one call, by the rule that the checks use."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rlparity.worker.agreement import tied_rows
from rlparity.worker.compare import paired_gradients
from rlparity.worker.diagnosis.fit import UNDEFINED
from rlparity.worker.invariance import LAW_SLACK
from rlparity.worker.observe import Measurement, Observation
from rlparity.worker.predict import Prediction
from rlparity.worker.trial import Aspect, Trial
from rlparity.worker.variants import jittered


@dataclass(frozen=True)
class Mismatch:
    aspect: Aspect
    field: str = ""
    """Whose gradient differs, or which input was overwritten."""
    breaks: bool = False
    """The new side raises or is not finite, and the old one was neither."""
    mends: bool = False
    tied: bool = False
    """It shows only as a zero or a non-zero on rows of equal rewards."""


def mismatches(trial: Trial, old: Observation, new: Observation) -> dict[str, Mismatch]:
    """By output. `trial` is the new side's; it gives the scale of rounding."""
    main = trial.subject.main_output
    if old.raised is not None or new.raised is not None or trial.invalid_setting is not None:
        found = _in_raising(trial, old, new)
        return {main: found} if found else {}
    by_output = {
        output: found
        for output, seen in new.outputs.items()
        if output in old.outputs
        and (found := _in_numbers(trial, output, old.outputs[output], seen))
    }
    if overwritten := set(old.modified) ^ set(new.modified):
        by_output.setdefault(main, Mismatch("input", min(overwritten)))
    return by_output


def _in_raising(trial: Trial, old: Observation, new: Observation) -> Mismatch | None:
    before, now = old.raised is not None, new.raised is not None
    if before != now:
        return Mismatch("exception", breaks=now, mends=before)
    # An empty batch may be refused with a ValueError, and with nothing else.
    if before and trial.has_empty_row and old.refused != new.refused:
        return Mismatch("exception", breaks=old.refused, mends=new.refused)
    return None


def _in_numbers(trial: Trial, output: str, old: Measurement, new: Measurement) -> Mismatch | None:
    if old.value.shape != new.value.shape:
        return Mismatch("value")
    pairs = [("", old.value, new.value), *paired_gradients(old, new)]
    if all(torch.equal(before, now) for _, before, now in pairs):
        return None
    if not (old.finite and new.finite):
        for name, before, now in pairs:
            if not torch.equal(before.isfinite(), now.isfinite()):
                aspect: Aspect = "gradient" if name else "value"
                return Mismatch(aspect, name, breaks=old.finite, mends=new.finite)
        return _by_own_scale(trial, _finite_part(old), _finite_part(new))
    predicted = _yardstick(trial, output, new)
    if predicted is None:
        found = _by_own_scale(trial, old, new)
        noise = found is not None and found.aspect == "value" and _is_noise(trial, output, old, new)
        return None if noise else found
    return _by_reference(trial, old, new, predicted) or _in_ties(trial, old, new, predicted)


def _finite_part(measured: Measurement) -> Measurement:
    gradients = {name: g.nan_to_num(0, 0, 0) for name, g in measured.gradients.items()}
    return Measurement(measured.value.nan_to_num(0, 0, 0), gradients)


def _yardstick(trial: Trial, output: str, new: Measurement) -> Prediction | None:
    try:
        predicted = trial.predicted(output) if trial.tokens else None
    except UNDEFINED:
        return None
    if predicted is None or not predicted.finite or predicted.value.shape != new.value.shape:
        return None
    return predicted


def _by_reference(
    trial: Trial, old: Measurement, new: Measurement, predicted: Prediction
) -> Mismatch | None:
    ruler = trial.ruler
    # The reference says nothing of the rounding in a target that is far from it.
    if ruler.off_value(new, predicted) and ruler.off_value(old, predicted):
        scale = predicted.scale + ruler.own_scale(new)
        predicted = replace(predicted, scale=scale, weights=None)
    if ruler.off_value(old, replace(predicted, value=new.value), LAW_SLACK):
        return Mismatch("value")
    if predicted.weights is not None:
        off = ruler.off_gradient(old, replace(predicted, gradients=new.gradients), LAW_SLACK)
        if off and not all(ruler.off_gradient(each, predicted) for each in (old, new)):
            return Mismatch("gradient", off[0])
        if off is None:
            return _in_own_gradient(trial, old, new, masked_only=True)
    return _in_own_gradient(trial, old, new)


def _by_own_scale(trial: Trial, old: Measurement, new: Measurement) -> Mismatch | None:
    if trial.ruler.value_differs(old.value, new.value, trial.ruler.own_scale(new)):
        return Mismatch("value")
    return _in_own_gradient(trial, old, new)


def _in_own_gradient(
    trial: Trial, old: Measurement, new: Measurement, masked_only: bool = False
) -> Mismatch | None:
    """Masked slots count too: a gradient that starts or stops leaking there is a change."""
    allowed = trial.ruler.precision.relative * trial.ruler.own_scale(new)
    for name, before, now in paired_gradients(old, new):
        off = (before - now).abs() > allowed
        if masked_only and trial.family.axis(name) != "slot":
            continue
        if bool((off[~trial.case.mask] if masked_only else off).any()):
            return Mismatch("gradient", name)
    return None


def _is_noise(trial: Trial, output: str, old: Measurement, new: Measurement) -> bool:
    """An ill-conditioned result (nearly equal rewards over their std) moves with any rounding."""
    if "purity" in trial.subject.target.exempt:
        return False
    shaken = trial.related("jittered", lambda: jittered(trial.case))
    both = [each.base.outputs.get(output) for each in (trial, shaken)]
    if both[0] is None or both[1] is None or both[0].value.shape != both[1].value.shape:
        return False
    noise = (both[0].value - both[1].value).abs().max()
    return bool((old.value - new.value).abs().max() <= 4 * noise)


def _in_ties(
    trial: Trial, old: Measurement, new: Measurement, predicted: Prediction
) -> Mismatch | None:
    """No tolerance can see equal rewards, so there the question is whether both give zero."""
    if not {"rewards", "group"} <= predicted.read or not new.value.dim():
        return None
    rewards = trial.case.tensors["rewards"].double()
    before, now, tied, size = trial.ruler.aligned(
        old.value, new.value, tied_rows(trial), rewards.abs().clamp(min=1)
    )

    def all_zero(values: Tensor) -> bool:
        return bool((values.abs() <= trial.ruler.precision.relative * size)[tied].all())

    return Mismatch("value", tied=True) if all_zero(before) != all_zero(now) else None

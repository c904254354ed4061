"""Fitting the one number of a cause: a cap, a clip, an eps or a constant factor."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import torch
from torch import Tensor

from rlparity.causes.cause import Cause, Explanation
from rlparity.causes.scale import ConstantFactor
from rlparity.families.case import Measurement
from rlparity.model.findings import is_as_written
from rlparity.worker.rule.trial import Trial
from rlparity.worker.sides.prediction import UNDEFINED, predict

GRID = (0.0, 1e-7, 1e-4, 0.03, 0.3, 1.0, 3.0, 12.0, 40.0, 1e4)
STEPS = 20
EXACT = 0.2
"""Of the tolerance: a number that was free to move has to fit better than one that was not."""


def values(trial: Trial, output: str, causes: Explanation) -> tuple[Tensor, Tensor, Tensor] | None:
    """The target's value, the predicted one and its scale, aligned. Cheap: no gradient."""
    reference = trial.reference(output, causes)
    try:
        assert reference is not None
        if not trial.is_step:
            predicted = predict(reference, trial.family, trial.base.call, causes, gradients=False)
        elif (predicted := trial.predicted_by(reference, output, causes)).floor is not None:
            return _end_to_end(trial.base.outputs[output], predicted, predicted.floor)
        seen = trial.base.outputs[output].value
        if (seen.dim() == 0) != (predicted.value.dim() == 0):
            return None
        got, wanted, scale = trial.ruler.aligned(seen, predicted.value, predicted.scale)
    except UNDEFINED:
        return None
    return got, wanted, scale


def _end_to_end(
    seen: Measurement, predicted: Measurement, floor: float
) -> tuple[Tensor, Tensor, Tensor]:
    """A step has no value, so its gradient stands in."""
    parts = [
        (got.flatten(), wanted.flatten(), (wanted.abs().max() + floor).expand(got.numel()))
        for _, got, wanted in seen.beside(predicted)
    ]
    got, wanted, scale = map(torch.cat, zip(*parts, strict=True))
    return got, wanted, scale


def value_fits(trial: Trial, output: str, causes: Explanation, slack: float = 1.0) -> bool:
    found = values(trial, output, causes)
    return found is not None and not trial.ruler.value_differs(*found[:2], slack * found[2])


def fitted_factors(trial: Trial, output: str, causes: Explanation) -> Iterator[Cause]:
    found = values(trial, output, causes)
    if found is not None:
        got, wanted, _ = found
        factor = float((got * wanted).sum() / (wanted * wanted).sum())
        if math.isfinite(factor) and factor != 0:
            yield from (ConstantFactor(x) for x in _as_written(factor) if x != 1)


def fitted(
    make: Callable[[float], Cause], trial: Trial, output: str, causes: Explanation
) -> Iterator[Cause]:
    """Each number at which the residual changes sign, in its shortest decimals that fit."""
    start = values(trial, output, causes)
    if start is None:
        return
    direction = (start[0] - start[1]).sign()

    def residual(x: float) -> float:
        found = values(trial, output, (*causes, make(x)))
        return math.nan if found is None else float(((found[0] - found[1]) * direction).sum())

    unexplained = float((start[0] - start[1]).abs().sum())
    for (low, at_low), (high, at_high) in pairwise((x, residual(x)) for x in GRID):
        # The least residual may be at a grid point, and touch zero without crossing it.
        roots = [low] if abs(at_low) < 1e-3 * unexplained else []
        if at_low * at_high < 0:
            roots.append(_root(residual, low, high, at_low, at_high))
        for cause in (make(x) for root in roots for x in _as_written(root)):
            if value_fits(trial, output, (*causes, cause), 1.0 if trial.is_step else EXACT):
                yield cause


def _root(
    residual: Callable[[float], float], low: float, high: float, at_low: float, at_high: float
) -> float:
    """Bisection and false position in turn: the first copes with steps, the second with lines."""
    close = 1e-7 * min(abs(at_low), abs(at_high))
    for step in range(STEPS):
        middle = (low + high) / 2 if step % 2 else low + (high - low) * at_low / (at_low - at_high)
        at_middle = residual(middle)
        if not abs(at_middle) > close:
            return middle
        if at_middle * at_low > 0:
            low, at_low = middle, at_middle
        else:
            high, at_high = middle, at_middle
    return low + (high - low) * at_low / (at_low - at_high)


def _as_written(x: float) -> list[float]:
    nth = [1 / round(1 / x)] if 1e-5 < abs(x) < 0.6 else []
    return list(filter(is_as_written, dict.fromkeys([*roundings(x), *nth])))


def roundings(x: float) -> list[float]:
    return list(dict.fromkeys(float(f"{x:.{digits}g}") for digits in range(1, 7)))

"""One case and everything measured on it, so that no call is made twice."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

import torch

from rlparity.causes.cause import Explanation
from rlparity.families.case import Call, Case, Measurement, Variant
from rlparity.model.recipe import ORDINARY_LOG_RATIO, Recipe
from rlparity.model.witness import Settings
from rlparity.references import Reference
from rlparity.references.core.conventions import has_state
from rlparity.worker.cases.generate import build_case
from rlparity.worker.rule.empty_rows import EmptyRows
from rlparity.worker.rule.tolerance import THROUGH_A_MODEL, TOLERANCES, Ruler
from rlparity.worker.sides.local import Change, LocalSide
from rlparity.worker.sides.prediction import UNDEFINED, Prediction, after_steps, predict
from rlparity.worker.sides.side import Observation
from rlparity.worker.sides.step_prediction import predict_step
from rlparity.worker.targets.subject import Subject

Kept = TypeVar("Kept")
LARGEST_EXPONENT = 80.0
"""exp overflows float32 at 88.7."""
_OF_PREDICTIONS = ("sound", "faulty", "moved")


class Input(Enum):
    """What kind of case it is. That decides which probes it gets."""

    ORDINARY = auto()
    NO_TOKEN = auto()
    EXTREME = auto()
    INVALID_SETTING = auto()
    CONSECUTIVE = auto()
    """The last of several calls, to a target whose reference has state."""


def _has_a_gradient(measured: Measurement) -> bool:
    return any(each.any() for each in measured.gradients.values())


class Examiner:
    """What the trials of one target share."""

    def __init__(self, subject: Subject, device: str = "cpu", dtype: str | None = None) -> None:
        self.subject, self.side = subject, LocalSide(subject, device)
        self.dtype: torch.dtype | None = getattr(torch, dtype) if dtype else None
        self._kept: dict[tuple[Recipe, str], Trial] = {}

    def with_change(self, change: Change) -> "Examiner":
        changed = Examiner(self.subject, self.side.device)
        changed.dtype, changed.side.change = self.dtype, change
        return changed

    def trial(self, recipe: Recipe, settings: Settings) -> "Trial":
        return Trial(self, build_case(self.subject, recipe, settings, self.dtype))

    def kept_trial(self, recipe: Recipe, settings: Settings) -> "Trial":
        """For cases on which several outputs are diagnosed."""
        key = recipe, repr(settings)
        if key not in self._kept:
            self._kept[key] = self.trial(recipe, settings)
        return self._kept[key]

    @cached_property
    def empty_rows(self) -> EmptyRows:
        return EmptyRows(self.subject, self.side, self.dtype)


class Trial:
    def __init__(self, examiner: Examiner, case: Case) -> None:
        self.examiner, self.case = examiner, case
        self.subject = examiner.subject
        self.family, self.domain = self.subject.target.family, self.subject.domain
        self.transform = self.subject.transform
        self.is_step = self.subject.target.trainer is not None
        tolerance = THROUGH_A_MODEL if self.is_step else TOLERANCES[case.dtype]
        self.ruler = Ruler(self.family, case.mask, tolerance)
        self.tokens = int(case.mask.sum())
        self.has_empty_row = not bool(case.mask.any(1).all())
        self.has_padding = self.tokens < case.mask.numel()
        self.invalid_setting = self.subject.invalid_setting(case.settings)
        self._shelves: defaultdict[str, dict[Hashable, Any]] = defaultdict(dict)

    def once(self, shelf: str, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """A saved batch may be very large, so each of its shelves holds only the latest."""
        kept = self._shelves[shelf]
        if key not in kept:
            if self.case.origin is not None:
                kept.clear()
            kept[key] = make()
        found: Kept = kept[key]
        return found

    @cached_property
    def base(self) -> Observation:
        return self.examiner.side(self.case.call(seed=self.case.seed))

    @property
    def size(self) -> str:
        rows, width = self.case.mask.shape
        return f"{self.tokens} token{'s' * (self.tokens != 1)} in {rows}x{width}"

    @property
    def exhibit(self) -> tuple[str, Observation]:
        return self.size, self.base

    @cached_property
    def input(self) -> Input:
        if self.invalid_setting is not None:
            return Input.INVALID_SETTING
        if not self.tokens:
            return Input.NO_TOKEN
        if self.case.earlier and self._claims_state():
            return Input.CONSECUTIVE
        return Input.EXTREME if self._is_extreme() else Input.ORDINARY

    def _claims_state(self) -> bool:
        claimed = (
            self.subject.reference(each, self.case.settings) for each in self.subject.results
        )
        return any(map(has_state, filter(None, claimed)))

    @cached_property
    def misfit(self) -> Observation | None:
        """The call, if it raised or if an output lacks the shape that its reference gives."""
        if self.base.raised is not None:
            return self.base
        for output, seen in self.base.outputs.items():
            predicted = self.predicted(output)
            if predicted is None or (seen.value.dim() == 0) == (predicted.value.dim() == 0):
                continue
            # With one row, a scalar and a result by row look alike.
            if seen.value.numel() > 1 or len(self.case.mask) > 1:
                got, wanted = list(seen.value.shape), list(predicted.value.shape)
                text = f"returns shape {got} for {output!r}, where its reference gives {wanted}"
                return replace(self.base, outputs={}, raised=text, unfit=True)
        return None

    @cached_property
    def log_ratios(self) -> torch.Tensor | None:
        """The size of each slot's largest log-ratio, among those that the target reads."""
        sizes = [each.abs() for each in self.transform.log_ratios(self.case, self.base.read)]
        return reduce(torch.maximum, sizes) if sizes else None

    def _is_extreme(self) -> bool:
        if self.log_ratios is None:
            return False
        if float(self.log_ratios.max()) > ORDINARY_LOG_RATIO:
            return True
        outputs = self.base.outputs
        if all(outputs[name].finite for name in self.subject.results if name in outputs):
            return False
        # A loss in the ratio of a whole row can overflow where no token's ratio does.
        signed = self.transform.log_ratios(self.case, self.base.read)
        return max(float(each.sum(1).abs().max()) for each in signed) > LARGEST_EXPONENT

    def varied(self, key: Hashable, make: Callable[[], Variant]) -> tuple[Variant, Observation]:
        return self.once("variants", key, lambda: (v := make(), self.examiner.side(v.call)))

    def related(self, key: Hashable, make: Callable[[], Case]) -> "Trial":
        return self.once("trials", key, lambda: Trial(self.examiner, make()))

    def afresh(self, examiner: Examiner) -> "Trial":
        """For a target whose code has changed. What its references expect of it has not."""
        fresh = Trial(examiner, self.case)
        # The target has a say in what is expected of a step, and of an empty row.
        if not (self.is_step or self.has_empty_row):
            shelves = (k for k in self._shelves if k.startswith(_OF_PREDICTIONS))
            fresh._shelves.update({name: dict(self._shelves[name]) for name in shelves})
        return fresh

    def under(self, settings: Settings) -> "Trial":
        return Trial(self.examiner, replace(self.case, settings=settings))

    def kept_under(self, settings: Settings) -> "Trial":
        """For the few other settings that several probes compare it with."""
        return self.once("under", frozenset(settings.items()), lambda: self.under(settings))

    def of_call(self, call: Call) -> "Trial":
        """The trial of the batch that one of this trial's calls was made on."""
        if call.tensors is self.case.tensors:
            return self
        return Trial(self.examiner, replace(self.case, tensors=call.tensors))

    def alone(self, rows: list[int]) -> "Trial":
        return self.related(tuple(rows), lambda: self.transform.keeping_rows(self.case, rows))

    @property
    def filled(self) -> "Trial":
        return self.related("filled", lambda: self.transform.without_empty_rows(self.case))

    @property
    def nudged(self) -> "Trial":
        step = 10 * self.ruler.tolerance.edge_band
        return self.related("nudged", lambda: self.transform.nudged(self.case, step))

    @property
    def _step_empties_a_row(self) -> bool:
        """A trainer may mask a whole response, as it does a truncated one."""
        mask = self.base.computed.get("mask") if self.is_step else None
        return mask is not None and not bool(mask.nan_to_num().any(1).all())

    def reference(self, output: str, causes: Explanation = ()) -> Reference | None:
        reference = self.subject.reference(output, self.case.settings)
        if reference is not None and self.case.earlier and has_state(reference):
            later = partial(after_steps, reference, self.family, self.case.earlier)
            reference = self.once("references", output, later)
        if reference is None or not (self.has_empty_row or self._step_empties_a_row):
            return reference
        return self.examiner.empty_rows.settled(reference, output, self.case.settings, causes)

    def predicted(
        self, output: str, causes: Explanation = (), variant: Variant | None = None
    ) -> Prediction | None:
        def make() -> Prediction | None:
            reference = self.reference(output, causes)
            return self.predicted_by(reference, output, causes, variant) if reference else None

        if variant is not None:
            return self.once("moved", (output, causes, variant.label), make)
        return self.once("faulty" if causes else f"sound {output}", (output, causes), make)

    def predicted_by(
        self,
        reference: Reference,
        output: str,
        causes: Explanation = (),
        variant: Variant | None = None,
    ) -> Prediction:
        call = variant.call if variant else self.case.call()
        if self.is_step:
            return predict_step(reference, self.subject, output, self.examiner.side(call), causes)
        if not self.subject.is_metric(output):
            return predict(reference, self.family, call, causes)
        return replace(predict(reference, self.family, call, causes, gradients=False), weights=None)

    @property
    def trains_nothing(self) -> bool:
        """Whether the main output's gradient is 0, and no reference says that it should not be."""
        output = self.subject.main_output
        if (seen := self.base.outputs.get(output)) is None or _has_a_gradient(seen):
            return False
        return (predicted := self.predicted(output)) is None or not _has_a_gradient(predicted)

    @property
    def is_on_an_edge(self) -> bool:
        """Whether rounding decides the branch of the main output's formula for some token."""
        output = self.subject.main_output
        predicted = self.predicted(output) if output in self.base.outputs else None
        return predicted is not None and self.ruler.is_on_an_edge(predicted)

    @cached_property
    def may_jump(self) -> bool:
        """Whether a token lies where the main output jumps, as at a tie for a place in a top-k.

        A setting that leaves the output with no formula, such as a reduction, moves no edge.
        """
        output, kept = self.subject.main_output, Settings()
        for name, value in self.case.settings.items():
            if self.subject.reference(output, kept | {name: value}):
                kept[name] = value
        reference = self.subject.reference(output, kept)
        if reference is None or not self.tokens:
            return False
        try:
            settled = self.examiner.empty_rows.settled(reference, output, kept)
            predicted = self.predicted_by(settled, output)
        except UNDEFINED:
            return False
        return self.ruler.is_on_a_jump(predicted)

    def representable(self, output: str, causes: Explanation = ()) -> bool:
        """Whether the true result is known to fit the dtype, with room for the sums on the way."""
        predicted = self.predicted(output, causes)
        if predicted is None:
            return self.log_ratios is None or float(self.log_ratios.sum(1).max()) <= 40
        room = torch.finfo(self.case.dtype).max / (1e3 * max(self.tokens, 1))
        sizes = [predicted.value, *predicted.gradients.values()]
        if predicted.weights is not None:
            sizes.append(predicted.scale)
        return all(float(size.abs().max()) < room for size in sizes)

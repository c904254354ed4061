"""One case and everything measured on it, so that no probe repeats a call."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Literal

import torch

from rlparity.causes.cause import Explanation
from rlparity.model.checks import CHECKS, Severity
from rlparity.model.recipe import ORDINARY_LOG_RATIO, Recipe
from rlparity.model.witness import Settings
from rlparity.references import Reference
from rlparity.references.core.conventions import conventions, with_convention
from rlparity.worker.case import Call, Case
from rlparity.worker.compare import PRECISIONS, Ruler
from rlparity.worker.generate import build_case
from rlparity.worker.observe import Observation, Observer
from rlparity.worker.predict import Prediction, predict
from rlparity.worker.suite import Subject
from rlparity.worker.variants import Variant, without_empty_rows

Aspect = Literal["value", "gradient", "exception", "input", "accepted"]
LARGEST_EXPONENT = 80.0
"""exp overflows float32 at 88.7."""


@dataclass(frozen=True)
class Failure:
    check: str
    aspect: Aspect
    exhibits: tuple[tuple[str, Observation], ...]
    """Labelled calls: one, or the two that should agree."""
    detail: str = ""
    """The field or setting at fault."""
    variant: Variant | None = None
    severity: Severity | None = None
    """Where it is not the check's own."""

    def weighs(self, metric: bool) -> Severity:
        return "note" if metric else self.severity or CHECKS[self.check].severity


Verdict = str | Failure
"""The name of a check that held, or a failure."""


class Examiner:
    """What the trials of one target share."""

    def __init__(self, subject: Subject, device: str = "cpu", dtype: str | None = None) -> None:
        self.subject = subject
        self.observe = Observer(subject, device)
        self.dtype: torch.dtype | None = getattr(torch, dtype) if dtype else None
        self._with_and_without: dict[str, list[Observation]] = {}
        self._kept: dict[tuple[Recipe, str], Trial] = {}

    def trial(self, recipe: Recipe, settings: Settings) -> "Trial":
        return Trial(self, build_case(self.subject, recipe, settings, self.dtype))

    def kept_trial(self, recipe: Recipe, settings: Settings) -> "Trial":
        """For cases on which several outputs are diagnosed."""
        key = recipe, repr(settings)
        if key not in self._kept:
            self._kept[key] = self.trial(recipe, settings)
        return self._kept[key]

    def settled(
        self, reference: Reference, output: str, case: Case, causes: Explanation = ()
    ) -> Reference:
        """The reference, with the target's own choice wherever the claim leaves empty rows open."""
        fields = conventions(reference)
        for path, value in fields.items():
            aggregation = fields.get(path.replace("empty_rows", "aggregation"), "seq_mean")
            # A cause may turn a mean over tokens into one over rows.
            matters = bool(causes) or aggregation != "token_mean"
            if path.endswith("empty_rows") and value is None and matters:
                choice = "count" if self._empty_rows_count(output, case.settings) else "skip"
                reference = with_convention(reference, path, choice)
        return reference

    def _empty_rows_count(self, output: str, settings: Settings) -> bool:
        """Asked of the target alone, so that another fault in it cannot sway the answer."""
        if repr(settings) not in self._with_and_without:
            recipe = Recipe(rows=8, layout="full", advantages="positive", magnitude=1.0)
            case = build_case(self.subject, recipe, settings, self.dtype)
            units = self.subject.domain.units(case.tensors)
            kept = [row for unit in units[: max(1, len(units) // 2)] for row in unit]
            mask = torch.zeros_like(case.mask)
            mask[kept] = True
            cases = case.having(mask=mask), case.keeping_rows(self.subject.target.family, kept)
            seen = [self.observe(Call(each.tensors, settings)) for each in cases]
            self._with_and_without[repr(settings)] = seen
        both = [each.outputs.get(output) for each in self._with_and_without[repr(settings)]]
        sizes = [float(each.value.sum().abs()) for each in both if each is not None]
        return len(sizes) == 2 and sizes[0] < 0.9 * sizes[1]


class Trial:
    def __init__(self, examiner: Examiner, case: Case) -> None:
        self.examiner, self.case = examiner, case
        self.subject = examiner.subject
        self.family, self.domain = self.subject.target.family, self.subject.domain
        self.ruler = Ruler(self.family, case.mask, PRECISIONS[case.dtype])
        self.tokens = int(case.mask.sum())
        self.has_empty_row = not bool(case.mask.any(1).all())
        self._variants: dict[str, tuple[Variant, Observation]] = {}
        self._predictions: dict[tuple[str, Explanation, str], Prediction | None] = {}
        self._related: dict[str, Trial] = {}

    @cached_property
    def invalid_setting(self) -> str | None:
        options = self.subject.target.options
        return next((k for k, v in self.case.settings.items() if v in options[k].invalid), None)

    @cached_property
    def base(self) -> Observation:
        torch.default_generator.manual_seed(self.case.seed)
        call = Call(self.case.tensors, self.case.settings)
        return self.examiner.observe(call, may_refuse=self.invalid_setting is not None)

    @property
    def exhibit(self) -> tuple[str, Observation]:
        rows, width = self.case.mask.shape
        return f"{self.tokens} token{'s' * (self.tokens != 1)} in {rows}x{width}", self.base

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

    @property
    def _signed_log_ratios(self) -> list[torch.Tensor]:
        tensors = self.case.tensors
        return [
            torch.where(self.case.mask, tensors[spec.ratio_to] - tensors[spec.name], 0.0).double()
            for spec in self.family.fields
            if spec.ratio_to and spec.name in self.base.read
        ]

    @cached_property
    def log_ratios(self) -> torch.Tensor | None:
        """The size of each slot's largest log-ratio, among those that the target reads."""
        sizes = [log_ratio.abs() for log_ratio in self._signed_log_ratios]
        return reduce(torch.maximum, sizes) if sizes else None

    @cached_property
    def extreme(self) -> bool:
        if self.log_ratios is None:
            return False
        return float(self.log_ratios.max()) > ORDINARY_LOG_RATIO or self._row_overflows()

    def _row_overflows(self) -> bool:
        """A loss in the ratio of a whole row can overflow where no token's ratio does."""
        outputs = self.base.outputs
        if all(outputs[name].finite for name in outputs if not self.subject.is_metric(name)):
            return False
        sums = [log_ratio.sum(1).abs().max() for log_ratio in self._signed_log_ratios]
        return float(max(sums)) > LARGEST_EXPONENT

    def varied(
        self, key: str, make: Callable[[], Variant], may_refuse: bool = False
    ) -> tuple[Variant, Observation]:
        if key not in self._variants:
            variant = make()
            self._variants[key] = variant, self.examiner.observe(variant.call, may_refuse)
        return self._variants[key]

    def related(self, key: str, make: Callable[[], Case]) -> "Trial":
        if key not in self._related:
            self._related[key] = Trial(self.examiner, make())
        return self._related[key]

    def alone(self, rows: list[int]) -> "Trial":
        return self.related(f"rows {rows}", lambda: self.case.keeping_rows(self.family, rows))

    @property
    def filled(self) -> "Trial":
        return self.related("filled", lambda: without_empty_rows(self.case))

    def reference(self, output: str, causes: Explanation = ()) -> Reference | None:
        reference = self.subject.reference(output, self.case.settings)
        if reference is None or not self.has_empty_row:
            return reference
        return self.examiner.settled(reference, output, self.case, causes)

    def predicted(
        self, output: str, causes: Explanation = (), variant: Variant | None = None
    ) -> Prediction | None:
        key = output, causes, variant.label if variant else ""
        if key not in self._predictions:
            self._predictions[key] = self.predicted_by(
                self.reference(output, causes), output, causes, variant
            )
        return self._predictions[key]

    def predicted_by(
        self,
        reference: Reference | None,
        output: str,
        causes: Explanation = (),
        variant: Variant | None = None,
    ) -> Prediction | None:
        if reference is None:
            return None
        call = variant.call if variant else Call(self.case.tensors, self.case.settings)
        if not self.subject.is_metric(output):
            return predict(reference, self.family, call, causes)
        return replace(predict(reference, self.family, call, causes, gradients=False), weights=None)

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

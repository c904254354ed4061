"""The calls of a target to which references are fitted, and how well one of them does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rlparity.families import Draw
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.references import Reference
from rlparity.worker.aim import aim_at_edges
from rlparity.worker.case import Call, Case
from rlparity.worker.compare import FULL_PRECISION, Ruler
from rlparity.worker.diagnosis.fit import UNDEFINED
from rlparity.worker.formulas.descent import relative
from rlparity.worker.generate import build_case
from rlparity.worker.observe import Measurement, Observer
from rlparity.worker.predict import Prediction, predict
from rlparity.worker.suite import Subject

# Even numbers of rows, for losses on pairs; in float64, so that a small eps can be read off.
FITTING = (
    Recipe(rows=12, width=16, layout="holes", groups="interleaved", dtype="float64"),
    Recipe(rows=10, width=9, ratios="spread", rewards="tiny", groups="unequal", dtype="float64"),
    Recipe(rows=8, width=7, ratios="row", magnitude=2.5, groups="singletons", dtype="float64"),
    Recipe(rows=14, width=4, layout="left", ratios="spread", magnitude=0.8, dtype="float64"),
)
CONFIRMING = (
    *FITTING,
    *(replace(recipe, ratios="edges") for recipe in FITTING),
    Recipe(rows=6, width=9, ratios="spread", magnitude=18.0, logp="mixed", dtype="float64"),
    Recipe(rows=8, ratios="row", magnitude=8.0, advantages="large", dtype="float64"),
    Recipe(rows=8, ratios="row", magnitude=18.0, advantages="negative", dtype="float64"),
    Recipe(rows=8, ratios="zero", advantages="zeros", rewards="binary", dtype="float64"),
    Recipe(rows=24, width=200, layout="both", rewards="large"),
    Recipe(rows=2, width=3, layout="full", groups="single"),
)
VALUE_SHARE = 0.02
"""A value may get worse as a threshold nears the right one, since its terms cancel. Gradients
get better token by token, so they lead a search."""


@dataclass(frozen=True)
class Sample:
    case: Case
    seen: Measurement


@dataclass(frozen=True)
class Sampler:
    """Measures one output, or what is left of it with some inputs zeroed or a part taken off."""

    observe: Observer
    output: str
    settings: Settings
    zeroed: tuple[str, ...] = ()
    less: Reference | None = None

    @property
    def subject(self) -> Subject:
        return self.observe.subject

    def case(self, recipe: Recipe, aim: Reference | None = None, by_row: bool = True) -> Case:
        subject = self.subject
        domain = replace(subject.domain, row_advantages=by_row or subject.domain.row_advantages)
        subject = replace(subject, target=replace(subject.target, domain=domain))
        case = build_case(subject, recipe, self.settings)
        if aim is not None and recipe.ratios == "edges" and case.dtype == torch.float64:
            draw = Draw(domain.fit(recipe), domain)
            case = case.having(**aim_at_edges([aim], subject.target.family, case.tensors, draw))
        return case

    def measure(self, case: Case) -> Sample | None:
        """None if the target raises or gives nothing finite."""
        case = case.having(**{name: torch.zeros_like(case.tensors[name]) for name in self.zeroed})
        torch.default_generator.manual_seed(case.seed)
        seen = self.observe(Call(case.tensors, self.settings)).outputs.get(self.output)
        if seen is None or not seen.finite:
            return None
        return Sample(case, seen)

    def draw(
        self,
        recipes: Sequence[Recipe],
        seed: int,
        aim: Reference | None = None,
        by_row: bool = True,
    ) -> list[Sample]:
        cases = (self.case(replace(r, seed=seed + n), aim, by_row) for n, r in enumerate(recipes))
        return [sample for case in cases if (sample := self.measure(case))]

    def rest(self, sample: Sample) -> Measurement:
        """What was seen, without the part that is already known."""
        known = self.predicted(self.less, sample) if self.less else None
        if known is None:
            return sample.seen
        gradients = {k: g - known.gradients.get(k, 0) for k, g in sample.seen.gradients.items()}
        return Measurement(sample.seen.value - known.value, gradients)

    def matters(self, sample: Sample) -> frozenset[str]:
        """The floating fields on which the output depends."""
        before, found = self.rest(sample), set()
        for name in self.observe.read - set(self.zeroed):
            tensor = sample.case.tensors[name]
            if not tensor.is_floating_point():
                continue
            uneven = torch.linspace(
                0.3, 0.9, len(tensor) if tensor.dim() else 1, dtype=tensor.dtype
            )
            shrunk = (tensor.movedim(0, -1) * uneven).movedim(-1, 0) if tensor.dim() else tensor / 2
            moved = self.measure(sample.case.having(**{name: shrunk}))
            if moved is None or _moved(before, self.rest(moved), sample.seen):
                found.add(name)
        return frozenset(found)

    def predicted(self, reference: Reference, sample: Sample) -> Prediction | None:
        call = Call(sample.case.tensors, self.settings)
        try:
            predicted = predict(reference, self.subject.target.family, call)
        except UNDEFINED:
            return None
        return predicted if (predicted.value.dim() == 0) == (sample.seen.value.dim() == 0) else None

    def ruler(self, sample: Sample) -> Ruler:
        return Ruler(self.subject.target.family, sample.case.mask, FULL_PRECISION)

    def fails(self, reference: Reference, sample: Sample, slack: float = 1.0) -> set[str]:
        """Which of "value" and "gradient" the reference does not give."""
        predicted, ruler = self.predicted(reference, sample), self.ruler(sample)
        if predicted is None or not predicted.finite:
            return {"value", "gradient"}
        off = {
            "value": ruler.off_value(sample.seen, predicted, slack),
            "gradient": ruler.off_gradient(sample.seen, predicted, slack),
        }
        return {aspect for aspect, is_off in off.items() if is_off}

    def residual(
        self, reference: Reference, pool: Sequence[tuple[Sample, Measurement]], scaled: bool
    ) -> tuple[Tensor, float] | None:
        """With `scaled`, the best factor is divided out."""
        values, gradients = [], []
        for sample, seen in pool:
            predicted = self.predicted(reference, sample)
            if predicted is None:
                return None
            got, wanted = self.ruler(sample).aligned(seen.value, predicted.value)
            values.append((got.flatten(), wanted.flatten()))
            for name, gradient in seen.gradients.items():
                expected = predicted.gradients.get(name, torch.zeros_like(gradient))
                is_slot = self.subject.target.family.axis(name) == "slot"
                kept = sample.case.mask if is_slot else ...
                gradients.append((gradient[kept].flatten(), expected[kept].flatten()))
        factor = (_factor(gradients) or _factor(values) or 1.0) if scaled else 1.0
        share = VALUE_SHARE if gradients else 1.0
        weighted = [
            relative(got, factor * wanted) * weight / (len(got) * len(pairs))
            for pairs, weight in ((values, share), (gradients, 1 - share))
            for got, wanted in pairs
        ]
        return torch.cat(weighted), factor


def _factor(pairs: Sequence[tuple[Tensor, Tensor]]) -> float | None:
    ratios = torch.cat([got / wanted for got, wanted in pairs] or [torch.empty(0)])
    ratios = ratios[ratios.isfinite() & (ratios.abs() > 1e-12)]
    return float(ratios.median()) if len(ratios) else None


def _moved(before: Measurement, after: Measurement, whole: Measurement) -> bool:
    pairs = [(before.value, after.value, whole.value)]
    pairs += [
        (g, after.gradients.get(k, 0 * g), whole.gradients[k]) for k, g in before.gradients.items()
    ]
    return any(bool((a - b).abs().max() > 1e-5 * size.abs().max()) for a, b, size in pairs)

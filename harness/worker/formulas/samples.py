"""The calls of a target to which references are fitted, and how well one of them does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rlparity.families import Draw
from rlparity.families.case import Case, Measurement
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.references import Reference
from rlparity.worker.cases.aim import aim_at_edges
from rlparity.worker.cases.generate import build_case
from rlparity.worker.formulas.descent import relative
from rlparity.worker.rule.differ import Compares, differ
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.sides.prediction import UNDEFINED, Prediction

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
class Sampler:
    """Measures one output, or what is left of it with some inputs zeroed or a part taken off."""

    examiner: Examiner
    output: str
    settings: Settings
    zeroed: tuple[str, ...] = ()
    less: Reference | None = None

    def trial(self, recipe: Recipe, aim: Reference | None = None, by_row: bool = True) -> Trial:
        subject = self.examiner.subject
        domain = replace(subject.domain, row_advantages=by_row or subject.domain.row_advantages)
        case = build_case(subject.having(domain=domain), recipe, self.settings)
        if aim is not None and recipe.ratios == "edges" and case.dtype == torch.float64:
            draw = Draw(domain.fit(recipe), domain)
            case = case.having(**aim_at_edges([aim], subject.target.family, case.tensors, draw))
        return self.of(case)

    def of(self, case: Case) -> Trial:
        zeros = {name: torch.zeros_like(case.tensors[name]) for name in self.zeroed}
        return Trial(self.examiner, case.having(**zeros))

    def gives_numbers(self, trial: Trial) -> bool:
        return self.output in trial.base.outputs and not trial.base.is_broken(self.output)

    def draw(
        self,
        recipes: Sequence[Recipe],
        seed: int,
        aim: Reference | None = None,
        by_row: bool = True,
    ) -> list[Trial]:
        """Without those on which the target raises or is not finite."""
        trials = (self.trial(replace(r, seed=seed + n), aim, by_row) for n, r in enumerate(recipes))
        return list(filter(self.gives_numbers, trials))

    def rest(self, trial: Trial) -> Measurement:
        """What was seen, without the part that is already known."""
        seen = trial.base.outputs[self.output]
        known = self.predicted(self.less, trial) if self.less else None
        if known is None:
            return seen
        gradients = {k: g - known.gradients.get(k, 0) for k, g in seen.gradients.items()}
        return Measurement(seen.value - known.value, gradients)

    def matters(self, trial: Trial) -> frozenset[str]:
        """The floating fields on which the output depends."""
        before, whole, found = self.rest(trial), trial.base.outputs[self.output], set()
        for name in self.examiner.side.read - set(self.zeroed):
            tensor = trial.case.tensors[name]
            if not tensor.is_floating_point():
                continue
            uneven = torch.linspace(
                0.3, 0.9, len(tensor) if tensor.dim() else 1, dtype=tensor.dtype
            )
            shrunk = (tensor.movedim(0, -1) * uneven).movedim(-1, 0) if tensor.dim() else tensor / 2
            moved = self.of(trial.case.having(**{name: shrunk}))
            if not self.gives_numbers(moved) or _moved(before, self.rest(moved), whole):
                found.add(name)
        return frozenset(found)

    def predicted(self, reference: Reference, trial: Trial) -> Prediction | None:
        try:
            predicted = trial.predicted_by(reference, self.output)
        except UNDEFINED:
            return None
        is_scalar = trial.base.outputs[self.output].value.dim() == 0
        return predicted if (predicted.value.dim() == 0) == is_scalar else None

    def fails(
        self, reference: Reference, trial: Trial, compares: Compares = "both", slack: float = 1.0
    ) -> bool:
        predicted, seen = self.predicted(reference, trial), trial.base.outputs[self.output]
        if predicted is None or not predicted.finite:
            return True
        return differ(trial, self.output, seen, predicted, compares, slack=slack) is not None

    def residual(
        self, reference: Reference, pool: Sequence[tuple[Trial, Measurement]], scaled: bool
    ) -> tuple[Tensor, float] | None:
        """With `scaled`, the best factor is divided out."""
        values, gradients = [], []
        for trial, seen in pool:
            predicted = self.predicted(reference, trial)
            if predicted is None:
                return None
            got, wanted = trial.ruler.aligned(seen.value, predicted.value)
            values.append((got.flatten(), wanted.flatten()))
            for name, gradient in seen.gradients.items():
                expected = predicted.gradients.get(name, torch.zeros_like(gradient))
                is_slot = trial.family.axis(name) == "slot"
                kept = trial.case.mask if is_slot else ...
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

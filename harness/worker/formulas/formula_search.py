"""The search for the reference, and the fields, that give a target's numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

from torch import Tensor

from rlparity.families.case import Case
from rlparity.model.witness import Settings
from rlparity.references import Reference, Scaled, Sum
from rlparity.references.core.conventions import conventions, with_convention
from rlparity.worker.diagnosis.numbers import roundings
from rlparity.worker.formulas.descent import Descent
from rlparity.worker.formulas.library import STARTS, free_fields
from rlparity.worker.formulas.samples import CONFIRMING, FITTING, Sampler
from rlparity.worker.rule.trial import Trial
from rlparity.worker.search.fit import first_confirmed

CLOSE = 1e-3
"""A fit with a score below this is worth confirming."""
DEEPENED = 2
"""How many of the nearest references get the slow search."""
SLACKS = (1e-3, 3e-2, 1.0)
"""Shares of the tolerance. A number is shortened only while the fit stays as close as it was."""


@dataclass
class FormulaSearch:
    sampler: Sampler
    seed: int
    starts: tuple[Reference, ...] = STARTS
    nearest: Reference | None = field(default=None, init=False)
    """The best of the fits that failed."""

    def find(self) -> Reference | None:
        pool = self.sampler.draw(FITTING, self.seed)
        if not pool:
            return None
        matters = self.sampler.matters(pool[0])
        fits = [
            _Fit(self.sampler, s, pool) for s in self.starts if self._reads(s, pool[0]) == matters
        ]
        close = (fit for fit in self._improving(fits) if fit.descent.score < CLOSE)
        if found := first_confirmed(close, self._counterexamples, _Fit.refit):
            return found.simplest()
        if fits:
            self.nearest = min(fits, key=lambda fit: fit.descent.score).simplest()
        return self._sum(matters)

    def _reads(self, start: Reference, trial: Trial) -> frozenset[str] | None:
        predicted = self.sampler.predicted(start, trial)
        tensors = trial.case.tensors
        if predicted is None:
            return None
        return frozenset(name for name in predicted.read if tensors[name].is_floating_point())

    @staticmethod
    def _improving(fits: list["_Fit"]) -> Iterator["_Fit"]:
        """The cheap search on each, the likeliest first, before the slow one on any."""
        for fit in fits:
            fit.descent.sweep([k for k in fit.descent.tried if k not in fit.descent.numbers])
        for fit in sorted(fits, key=lambda fit: round(fit.descent.score, 6)):
            fit.descent.descend(rounds=1)
            if fit.descent.exact:
                yield fit
        nearest = sorted(fits, key=lambda fit: round(fit.descent.score, 6))[:DEEPENED]
        for fit in nearest:
            fit.descent.descend()
            yield fit
        for fit in nearest:
            fit.descent.escape()
            fit.descent.descend()
            yield fit

    def _counterexamples(self, fit: "_Fit", attempt: int) -> list[Case] | None:
        whole = fit.whole(fit.simplest())
        fresh = self.sampler.draw(CONFIRMING, self.seed + 100 * attempt, aim=whole)
        failing = [trial.case for trial in fresh if self.sampler.fails(whole, trial)]
        return failing if failing or 2 * len(fresh) > len(CONFIRMING) else None

    def _sum(self, matters: frozenset[str]) -> Reference | None:
        for name in (
            name for name in self.sampler.examiner.subject.transform.switches if name in matters
        ):
            without = replace(self.sampler, zeroed=(*self.sampler.zeroed, name))
            second = FormulaSearch(without, self.seed).find() if self.sampler.less is None else None
            first = second and FormulaSearch(replace(self.sampler, less=second), self.seed).find()
            if first and second:
                return Sum(first=first, second=second)
        return None


class _Fit:
    """One reference, times any factor, on its way to the target's numbers."""

    def __init__(self, sampler: Sampler, start: Reference, pool: list[Trial]) -> None:
        self.sampler, self.start = sampler, start
        self.pool = [(trial, sampler.rest(trial)) for trial in pool]
        free = list(free_fields(start))
        self.tried = {path: tried for path, tried, _, _ in free}
        self.plain = {path: plain for path, _, plain, _ in free}
        self.numbers = [path for path, _, _, is_number in free if is_number]
        self.descent = self._descent({k: conventions(start)[k] for k in self.tried}, scaled=True)

    def _descent(self, point: Settings, scaled: bool) -> Descent:
        return Descent(partial(self._residual, scaled), self.tried, self.numbers, point)

    def refit(self, cases: Sequence[Case]) -> bool:
        self.pool += [(trial, self.sampler.rest(trial)) for trial in map(self.sampler.of, cases)]
        self.descent = self._descent(self.descent.point, scaled=True)
        self.descent.descend()
        return self.descent.score < CLOSE

    def _at(self, point: Settings, factor: float = 1.0) -> Reference:
        reference = self.start
        for path, value in point.items():
            reference = with_convention(reference, path, value)
        return reference if factor == 1 else Scaled(inner=reference, factor=factor)

    def whole(self, reference: Reference) -> Reference:
        less = self.sampler.less
        return reference if less is None else Sum(first=reference, second=less)

    def _measured(self, point: Settings, scaled: bool) -> tuple[Tensor, float] | None:
        try:
            return self.sampler.residual(self._at(point), self.pool, scaled)
        except ValueError:
            return None

    def _residual(self, scaled: bool, point: Settings) -> Tensor | None:
        found = self._measured(point, scaled)
        return found and found[0]

    def _holds(self, slack: float, factor: float, point: Settings) -> bool:
        whole = self.whole(self._at(point, factor))
        return not any(self.sampler.fails(whole, trial, slack=slack) for trial, _ in self.pool)

    def _times(self, factor: float, point: Settings) -> Iterator[Settings]:
        """The point, and the same with any one or two of its numbers multiplied."""
        numbers = {k: x * factor for k in self.numbers if isinstance(x := point[k], float) and x}
        for count in range(3):
            for changed in combinations(numbers.items(), count):
                yield point | dict(changed)

    def simplest(self) -> Reference:
        """With no factor if a field can take it up, defaults where they fit, and short numbers."""
        point = self.descent.point
        factor = (self._measured(point, True) or (None, 1.0))[1]
        if self.numbers and self.descent.score < CLOSE and abs(factor - 1) > 1e-3:
            absorbing = (self._descent(each, False) for each in self._times(factor, point))
            unscaled = min(absorbing, key=lambda each: each.score)
            unscaled.descend()
            point, factor = (unscaled.point, 1.0) if unscaled.exact else (point, factor)
        slack = next((s for s in SLACKS if self._holds(s, factor, point)), None)
        if slack is None:
            rounded = {k: float(f"{v:.3g}") for k, v in point.items() if isinstance(v, float)}
            return self._at(point | rounded, float(f"{factor:.3g}"))
        slack = min(3 * slack, 1.0)
        factor = next(x for x in (*roundings(factor), factor) if self._holds(slack, x, point))
        final = self._descent(point, scaled=False)
        final.simplify(self.plain, partial(self._holds, slack, factor))
        return self._at(final.point, factor)

"""A target's cases one by one: all mismatches are collected first, and then grouped into faults."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

from rlparity.families.case import Case
from rlparity.model.checks import SEVERITIES
from rlparity.model.recipe import Recipe
from rlparity.model.requests import FileSource, Plan
from rlparity.model.witness import Settings
from rlparity.worker.cases.saved import SavedBatch
from rlparity.worker.cases.schedule import drawn_cases, fixed_cases, spare_cases
from rlparity.worker.cases.storing import restore_case, store_case
from rlparity.worker.probes.probe import Mismatch, Verdict, check_of
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.search.batches import fields_needed, trials_of
from rlparity.worker.search.fault import Fault
from rlparity.worker.search.telling import TellingCases
from rlparity.worker.sides.declines import Declines
from rlparity.worker.sides.local import LONG_ROW
from rlparity.worker.targets.subject import Subject

KEPT_TRIALS = 300
"""Failing cases held in memory. Later ones are built again if they are needed."""
SLOW_ON_LONG_ROWS = 0.03
LARGEST_WITNESS = 2**16
Found = TypeVar("Found", bound=Fault)


class TooLargeToShow(Exception):
    """A mismatch that needs more of a saved batch than a witness can hold."""


def _lightened(found: list[Mismatch], trial: Trial, build: Callable[[], Trial]) -> list[Mismatch]:
    return [
        each.without_tensors(build if each.trial() is trial else lambda: build().filled)
        for each in found
    ]


class Search(ABC, Generic[Found]):
    """A subclass says what a case is compared with, and what may explain a fault."""

    def __init__(self, examiner: Examiner, plan: Plan, own: Settings, varied: Subject) -> None:
        """`own` is the user's settings. The cases vary the options of `varied`."""
        self.examiner, self.plan, self.own, self.varied = examiner, plan, own, varied
        self.subject = examiner.subject
        self.every_own = [own, *map(self.subject.overrides, plan.more_profiles)]
        self.cases = self.failing_cases = 0
        self.judged: Counter[str] = Counter()
        """The cases on which each check gave a verdict."""
        self.declines = Declines()
        self.gaps: dict[str, None] = {}
        """What else was not run or not explained, each with the reason."""
        self._telling = TellingCases(examiner)
        self.faults: list[Found] = []
        self._seen: Counter[Hashable] = Counter()
        self._waiting = self.planned()
        self._last_fixed: int | None = None
        """The number of the last case that every seed has, once it has run."""

    @abstractmethod
    def examine(self, trial: Trial, thorough: bool) -> Iterator[Verdict]: ...

    @abstractmethod
    def keeps(self, mismatch: Mismatch) -> bool:
        """False if those before it tell as much."""

    def is_among_the_first(self, count: int, *kind: Hashable) -> bool:
        self._seen[kind] += 1
        return self._seen[kind] <= count

    @abstractmethod
    def priority(self, mismatch: Mismatch) -> tuple[int, ...]:
        """The first leads the next fault."""

    @abstractmethod
    def open(self, lead: Mismatch) -> Found | None:
        """A new fault, or None if the mismatch needs none."""

    @abstractmethod
    def explain(self, fault: Found, pending: list[Mismatch]) -> list[Mismatch]:
        """Records the fault, and returns the mismatches that are left."""

    @property
    def left_out(self) -> list[str]:
        declined = self.declines.left_out(self.subject.target.trainer is not None)
        return [*declined, *self.gaps, *self._telling.left_out]

    def planned(self) -> Iterator[tuple[Callable[[], Trial], bool]]:
        """How to build each case, and whether it is to be examined thoroughly."""
        plan, examiner, started = self.plan, self.examiner, time.monotonic()
        for earlier in plan.run_first:
            yield partial(Trial, examiner, restore_case(self.varied, earlier.case)), True
        for each in fixed_cases(self.varied, *self.every_own):
            if not self._is_too_slow_for(each.recipe):
                yield from ((build, each.thorough) for build in self._telling.of(each))
        for value in () if self.subject.target.trainer else self._telling.wanting:
            spares = spare_cases(self.varied, *value)
            yield from ((build, True) for build in self._telling.to_show(value, spares))
        self._last_fixed = self.cases
        for each in drawn_cases(self.varied, plan, self.own):
            if plan.seconds is not None and time.monotonic() - started > plan.seconds:
                return
            yield partial(examiner.trial, each.recipe, each.settings), each.thorough

    def is_drawn(self, number: int) -> bool:
        return self._last_fixed is not None and number > self._last_fixed

    def _is_too_slow_for(self, recipe: Recipe) -> bool:
        """A user's loop over tokens, or tokens × tokens matrix, may never end on the longest rows.

        An adapter says so in its domain.
        """
        width, seconds = (
            self.subject.domain.fit(recipe).width,
            self.examiner.side.seconds_on_long_rows,
        )
        if width < 10 * LONG_ROW or not isinstance(self.subject.source, FileSource):
            return False
        if is_slow := min(seconds, default=0.0) > SLOW_ON_LONG_ROWS:
            took = f"a call on {LONG_ROW:,} already takes over {SLOW_ON_LONG_ROWS} s"
            self.gaps[f"rows of {width:,} slots: {took}"] = None
        return is_slow

    def collect(self, may_pause: Callable[[], bool] = lambda: False) -> list[Mismatch]:
        """If it pauses, with the fixed cases done and memory full, `resume` takes the rest."""
        found = []
        for planned in self._waiting:
            found += self.collect_one(*planned)
            if self.is_drawn(self.cases) and self.failing_cases >= KEPT_TRIALS and may_pause():
                break
        return found

    def resume(self) -> None:
        """The faults so far take their mismatches while each case is at hand, so it runs once."""
        left: list[Mismatch] = []
        for build, thorough in self._waiting:
            trial, found = self._examined(build, thorough)
            for fault in self.faults:
                gravest = SEVERITIES.index(fault.lead.severity)
                graver = [each for each in found if SEVERITIES.index(each.severity) < gravest]
                own, rest = fault.would_take(each for each in found if each not in graver)
                fault.members += _lightened(own, trial, build)
                found = graver + rest
            left += _lightened(found, trial, build)
        self.group(left)

    def collect_one(self, build: Callable[[], Trial], thorough: bool) -> list[Mismatch]:
        trial, found = self._examined(build, thorough)
        return found if self.failing_cases <= KEPT_TRIALS else _lightened(found, trial, build)

    def _examined(self, build: Callable[[], Trial], thorough: bool) -> tuple[Trial, list[Mismatch]]:
        trial = build()
        found = [each for each in self._counted(self.examine(trial, thorough)) if self.keeps(each)]
        self.failing_cases += bool(found)
        return trial, found

    def _counted(self, verdicts: Iterable[Verdict]) -> Iterator[Mismatch]:
        """The mismatches among the verdicts of one more case."""
        self.cases += 1
        checks = set()
        for verdict in verdicts:
            checks.add(check_of(verdict))
            if isinstance(verdict, Mismatch):
                yield replace(verdict, number=self.cases)
            del verdict  # Its tensors may be as large as a saved batch.
        self.judged.update(checks)

    def group(self, mismatches: Iterable[Mismatch]) -> None:
        pending = sorted(mismatches, key=self.priority)
        while pending:
            if fault := self.open(pending[0]):
                fault.narrow(pending)
                pending = sorted(self.explain(fault, pending), key=self.priority)
            else:
                del pending[0]

    def fields_needed(self, settings: Settings) -> set[str]:
        return fields_needed(self.subject, self.examiner.side.device, settings)

    def on_batch(self, batch: SavedBatch, settings: Settings) -> list[Trial]:
        """Raises Unfit."""
        return trials_of(self.examiner, batch, self.fields_needed(settings), settings)

    def add_batch(self, batch: SavedBatch) -> None:
        """After all else, so that a fault has one id with the batch and without. Raises Unfit.

        An explanation tries hundreds of candidates, so it only sees what a mismatch shrinks to.
        """
        trials = self.on_batch(batch, self.own)
        verdicts = (v for _ in range(len(trials)) for v in self.examine(trials.pop(0), False))
        found: dict[Hashable, Mismatch] = {}
        for left in map(self._unexplained, self._counted(verdicts)):
            found |= {each.kind: each for each in left if each.kind not in found}
        self.group([self._shrunk(batch, each) for each in found.values()])

    def _unexplained(self, large: Mismatch) -> list[Mismatch]:
        left = [large]
        for fault in self.faults:
            own, rest = fault.would_take(left)  # As members, they could lapse its acceptance.
            left = [each for each in rest if each not in own]
            fault.on_own_batch |= bool(own)
        return [m.without_tensors(partial(Trial, self.examiner, m.trial().case)) for m in left]

    def _shrunk(self, batch: SavedBatch, large: Mismatch) -> Mismatch:
        known = [fault.causes for fault in self.faults if fault.lead.output == large.output]
        small: Case = Fault(large, known, settings=large.settings).shrunk(large).trial().case
        if small.mask.numel() > LARGEST_WITNESS:
            rows, width = small.mask.shape
            raise TooLargeToShow(
                f"{large.output} fails {large.check} on {batch.name}, but on nothing smaller than "
                f"{rows}×{width} of it, and a witness holds at most {LARGEST_WITNESS:,} slots"
            )
        # An explanation may need every field. Those drawn here are read by nothing so far.
        whole = restore_case(self.subject, store_case(small, small.tensors))
        if again := large.again(Trial(self.examiner, replace(whole, settings=small.settings))):
            return again
        raise RuntimeError(f"{batch.name} failed {large.check} once, and not when run again")

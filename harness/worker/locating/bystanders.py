"""What a patch must leave alone: the target's other settings, and the other targets that run it."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import CodeType

from rlparity.model.witness import Settings
from rlparity.worker.cases.schedule import fixed_recipes
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.locating.forking import last_in_a_fork
from rlparity.worker.locating.trace import Trace
from rlparity.worker.probes.probe import Effort, Mismatch
from rlparity.worker.rule.differ import differ
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.search.table import examine
from rlparity.worker.sides.local import Change
from rlparity.worker.sides.side import AdapterError

RECIPES = 2
SECONDS_FOR_A_NEIGHBOUR = 5
Named = tuple[str, str]
"""A function by its file and name, which an edit keeps."""


@dataclass(frozen=True, eq=False)
class Bystander:
    before: Trial

    @cached_property
    def failures(self) -> set[tuple[str, str]]:
        return _failures(self.before, Effort.THOROUGH)

    def is_harmed_by(self, change: Change) -> bool:
        """It may change only a result that was wrong, and that must fail no further check."""
        before, after = self.before, self.before.afresh(self.before.examiner)
        with change():
            now = after.base.outputs
        changed = {
            output
            for output, was in before.base.outputs.items()
            if output in before.subject.results and was.finite
            if output not in now or differ(before, output, now[output], was)
        }
        if not changed:
            return False
        if not changed <= {output for output, _ in self.failures}:
            return True
        with change():
            return not _failures(after, Effort.SAMPLE) <= self.failures


class Bystanders:
    def __init__(self, bench: Bench, trace: Trace) -> None:
        self.bench, self.traced = bench, set(map(_named, trace.functions))
        self._by_target: dict[str, list[Bystander]] = {}
        self._harmed: list[Bystander] = []

    def are_spared_by(self, change: Change, code: CodeType) -> bool:
        """`code` is the function that it edits."""
        if any(each.is_harmed_by(change) for each in self._harmed):
            return False  # They are the likeliest to refute this edit too.
        others = (each for each in self._of(code) if each not in self._harmed)
        harmed = next((each for each in others if each.is_harmed_by(change)), None)
        self._harmed += [harmed] if harmed else []
        return harmed is None

    def _of(self, code: CodeType) -> Iterator[Bystander]:
        yield from self._around(self.bench.examiner, self.bench.fault.settings)
        for examiner, ran in self._neighbours:
            if _named(code) in ran:
                yield from self._around(examiner, {})

    def _around(self, examiner: Examiner, needed: Settings) -> list[Bystander]:
        subject = examiner.subject
        if subject.id not in self._by_target:
            recipes = fixed_recipes(subject)[: 1 if subject.target.slow else RECIPES]
            trials = (
                examiner.trial(each, settings)
                for settings in _one_step_from(needed, examiner)
                for each in recipes
            )
            self._by_target[subject.id] = [Bystander(each) for each in trials if _runs(each)]
        return self._by_target[subject.id]

    @cached_property
    def _neighbours(self) -> list[tuple[Examiner, set[Named]]]:
        """One that hangs or dies is left out, since nothing of it was right."""
        left = list(map(Examiner, self.bench.subject.neighbours()))
        found: list[tuple[Examiner, set[Named]]] = []
        while left:
            longest = SECONDS_FOR_A_NEIGHBOUR * len(left)
            called: list[set[Named]] = last_in_a_fork(_calling(left, self.traced), [], longest)
            found += zip(left, called, strict=False)
            del left[: len(called) + 1]
        return found


def _one_step_from(needed: Settings, examiner: Examiner) -> list[Settings]:
    subject, found = examiner.subject, list[Settings]([{}])
    for name, option in subject.target.options.items():
        for value in (option.default, *option.values):
            settings = subject.overrides(needed | {name: value})
            found += [settings] * (settings not in (needed, *found))
    return found


def _runs(trial: Trial) -> bool:
    with suppress(AdapterError):
        return bool(trial.base.outputs)
    return False


def _calling(neighbours: Sequence[Examiner], traced: set[Named]) -> Iterator[list[set[Named]]]:
    """For each so far, which of the traced functions it calls at its defaults. It needs a fork."""
    found, called = list[set[Named]](), set[CodeType]()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    sys.settrace(lambda frame, *_: called.add(frame.f_code))
    for each in neighbours:
        signal.alarm(SECONDS_FOR_A_NEIGHBOUR)
        called.clear()
        ran = _runs(each.trial(fixed_recipes(each.subject)[0], {}))
        found.append(traced.intersection(map(_named, [*called])) if ran else set())
        yield found


def _named(code: CodeType) -> Named:
    return code.co_filename, code.co_qualname


def _failures(trial: Trial, effort: Effort) -> set[tuple[str, str]]:
    found = (each for each in examine(trial, effort) if isinstance(each, Mismatch))
    return {(each.output, each.check) for each in found if each.severity == "wrong"}

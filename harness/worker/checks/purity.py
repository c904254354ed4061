"""Inputs stay unmodified, and a call does not depend on the calls before it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self

from rlparity.causes.cause import Explanation
from rlparity.families.case import Case, Variant
from rlparity.families.transformations import Transformations
from rlparity.worker.probes.law import Law
from rlparity.worker.probes.probe import Check, Effort, Probe, Verdict
from rlparity.worker.rule.differ import Quantity
from rlparity.worker.rule.trial import Trial
from rlparity.worker.targets.subject import Subject


class Unmodified(Probe):
    check = "purity"
    name = "unmodified"
    outputs = "main"
    needs_result = False

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        names = trial.base.modified
        yield self.mismatch(trial, output, Quantity("input", names[0])) if names else self.check


class AfterAnotherCall(Law):
    check = "purity"
    name = "history"

    @classmethod
    def of(cls, trial: Trial, effort: Effort) -> Iterable[Self]:
        return [cls()] if effort.includes_costly(trial) else []

    def variant(self, case: Case, transform: Transformations) -> Variant:
        halved = {k: t / 2 if t.is_floating_point() else t for k, t in case.tensors.items()}
        call = replace(case, earlier=(*case.earlier, halved)).call()
        return Variant("again, after a call on the batch halved", call)

    def compares_versions(self, old: Subject, new: Subject) -> bool:
        return False  # Every case but the first comes after another.

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        return super().judge(trial, output, ())


CHECK = Check([Unmodified, AfterAnotherCall])

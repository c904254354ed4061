"""Reordering rows or relabelling groups changes nothing."""

from collections.abc import Iterable
from typing import Self

from rlparity.families.case import Case, Variant
from rlparity.families.transformations import Transformations
from rlparity.worker.probes.law import Law
from rlparity.worker.probes.probe import Check, Effort
from rlparity.worker.rule.trial import Trial


class Reordered(Law):
    check = "order"
    outputs = "all"
    is_another_batch = True
    joins = 0

    @classmethod
    def of(cls, trial: Trial, effort: Effort) -> Iterable[Self]:
        return [cls()] if not trial.is_step or effort.includes_costly(trial) else []

    def can_vary(self, trial: Trial) -> bool:
        return len(trial.case.mask) > (2 if trial.domain.pairs else 1)

    def variant(self, case: Case, transform: Transformations) -> Variant:
        return transform.reordered(case)


CHECK = Check([Reordered])

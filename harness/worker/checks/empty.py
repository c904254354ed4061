"""An empty row or an all-false mask gives a finite result or a ValueError."""

from collections.abc import Iterable, Iterator
from typing import Self

from rlparity.causes.cause import Explanation
from rlparity.worker.checks import padding
from rlparity.worker.probes.probe import Check, Conduct, Effort, Probe, Verdict, finite_result
from rlparity.worker.rule.trial import Input, Trial


class Empty(Probe):
    check = "empty"
    inputs = (Input.ORDINARY, Input.NO_TOKEN)
    needs_result = False

    @classmethod
    def of(cls, trial: Trial, effort: Effort) -> Iterable[Self]:
        return [cls()] if trial.has_empty_row else []

    def still_takes(self, trial: Trial, output: str) -> bool:
        return trial.has_empty_row and trial.input in self.inputs

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        if trial.base.refused:
            yield self.check
        elif not trial.base.is_broken(output) or not trial.filled.base.is_broken(output):
            yield from finite_result(self, trial, output)


def why_not(conduct: Conduct) -> str | None:
    never = "its pipeline never gives it an empty row"
    return padding.why_not(conduct) or (None if conduct.subject.domain.empty_rows else never)


CHECK = Check([Empty], why_not, "finite", may_refuse=True, occasion="with an empty row")

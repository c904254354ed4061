"""Any split into micro-batches and ranks gives the whole batch's loss and gradient."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rlparity.causes.cause import Explanation
from rlparity.families.case import Case, Variant
from rlparity.families.rollouts import InShares
from rlparity.families.transformations import Transformations
from rlparity.worker.probes.law import Law
from rlparity.worker.probes.probe import Check, Conduct, Verdict
from rlparity.worker.rule.differ import Quantity
from rlparity.worker.rule.trial import Trial
from rlparity.worker.targets.subject import Subject


class InParts(Law):
    check = "split"
    telling = everyday = True

    def can_vary(self, trial: Trial) -> bool:
        split = trial.case.split
        if not trial.subject.target.takes_splits or sum(map(len, split)) < 2:
            return False
        shapes = {(len(rank), len(part)) for rank in split for part in rank}
        return len(shapes) == 1 or not trial.domain.equal_parts

    def variant(self, case: Case, transform: Transformations) -> Variant:
        count, ranks = sum(map(len, case.split)), len(case.split)
        label = f"in {count} micro-batches" + (f" on {ranks} ranks" if ranks > 1 else "")
        if isinstance(transform, InShares):
            label = f"in shares of {' and '.join(str(len(rank[0])) for rank in case.split)} rows"
        return Variant(label, case.call(split=case.split))

    def owns_exception(self, trial: Trial) -> bool:
        parts = (rows for rank in trial.case.split for rows in rank)
        return trial.is_step or not any(trial.alone(rows).base.raised for rows in parts)

    def compares_versions(self, old: Subject, new: Subject) -> bool:
        return old.target.takes_splits

    def plainer(self, case: Case) -> Iterable[Case]:
        parts = [part for rank in case.split for part in rank]
        if len(parts) > 2:
            yield replace(case, split=[[parts[0], [row for part in parts[1:] for row in part]]])
        if len(case.split) > 1:
            yield replace(case, split=[parts])

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        if not self.can_vary(trial):
            return
        (variant, seen), case = self.observe(trial), trial.case
        if seen.refused and any(not case.mask[rows].any() for rank in case.split for rows in rank):
            return
        exhibits = ((variant.label, seen),)
        if not self._broken_by_an_empty_row(trial, output):
            yield from super().judge(trial, output, causes)
        elif seen.raised is None:
            yield self.mismatch(trial, output, Quantity("value"), exhibits, "empty")
        elif not seen.refused and output == trial.subject.main_output:
            yield self.mismatch(trial, output, Quantity("exception"), exhibits, "empty")

    def _broken_by_an_empty_row(self, trial: Trial, output: str) -> bool:
        return (
            trial.has_empty_row
            and trial.base.outputs[output].finite
            and self.observe(trial)[1].is_broken(output)
            and not self.observe(trial.filled)[1].is_broken(output)
        )


def why_not(conduct: Conduct) -> str | None:
    target = conduct.subject.target
    reason = "it has one rank, and makes its own micro-batches" if target.trainer else None
    return None if target.takes_splits else reason or "it does not accumulate micro-batches"


CHECK = Check([InParts], why_not)

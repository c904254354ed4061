"""The width, side and filler of padding change nothing, and no mask equals an all-true one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rlparity.causes.cause import Explanation
from rlparity.families.case import Case, Variant
from rlparity.families.transformations import Transformations
from rlparity.worker.probes.law import Law
from rlparity.worker.probes.probe import Check, Conduct, Verdict
from rlparity.worker.rule.trial import Trial
from rlparity.worker.targets.subject import Subject


class Repadded(Law):
    check = "padding"
    outputs = "all"
    telling = forbids_leaks = is_another_batch = True
    joins = 1

    def can_vary(self, trial: Trial) -> bool:
        return trial.domain.padding != "none"

    def variant(self, case: Case, transform: Transformations) -> Variant:
        return transform.repadded(case)

    def plainer(self, case: Case) -> Iterable[Case]:
        pads = [(0, 1), (1, 0), (0, 0), (0, 2)]
        return (replace(case, pad=pad) for pad in pads if sum(pad) < sum(case.pad))


class Unmasked(Law):
    check = "padding"
    name = "unmasked"
    outputs = "all"
    is_another_batch = True

    def can_vary(self, trial: Trial) -> bool:
        return trial.subject.target.optional_mask and not trial.has_padding

    def variant(self, case: Case, transform: Transformations) -> Variant:
        return Variant("with no mask", case.call(omit_mask=True))

    def compares_versions(self, old: Subject, new: Subject) -> bool:
        return old.target.optional_mask

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        if self.can_vary(trial) and self.only_the_case_is_faulty(trial, output, causes):
            yield self.check
        else:
            yield from super().judge(trial, output, causes)


def why_not(conduct: Conduct) -> str | None:
    return "it takes no mask" if conduct.subject.domain.padding == "none" else None


CHECK = Check([Repadded, Unmasked], why_not)

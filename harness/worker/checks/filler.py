"""A result is finite in its masked slots too, since callers multiply it by the mask."""

from collections.abc import Iterator

from rlparity.causes.cause import Explanation
from rlparity.worker.checks import padding
from rlparity.worker.probes.probe import Check, Conduct, Probe, Verdict
from rlparity.worker.rule.differ import Quantity
from rlparity.worker.rule.trial import Input, Trial
from rlparity.worker.targets.subject import Subject


class Filler(Probe):
    check = "filler"
    inputs = (Input.ORDINARY, Input.NO_TOKEN)
    reads_filler = True

    def can_vary(self, trial: Trial) -> bool:
        by_slot = (each.value.dim() == 2 for each in trial.base.outputs.values())
        return trial.has_padding and not trial.is_step and any(by_slot)

    def compares_versions(self, old: Subject, new: Subject) -> bool:
        return old.id == new.id  # Another framework's callers may mask otherwise.

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        seen = trial.base.outputs[output]
        if output in trial.base.unmasked:
            exhibit = trial.size, trial.base.as_returned()
            yield self.mismatch(trial, output, Quantity("value"), (exhibit,))
        elif self.can_vary(trial) and seen.value.dim() == 2 and seen.finite:
            yield self.check


def why_not(conduct: Conduct) -> str | None:
    if conduct.subject.target.trainer:
        return "a trainer's masked slots are judged by what they do to the gradient"
    return padding.why_not(conduct) or (None if conduct.slots else "it gives no result by slot")


CHECK = Check([Filler], why_not, "finite", occasion="counting its masked slots")

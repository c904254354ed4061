"""A group of equal rewards gets advantage 0."""

from collections.abc import Iterator

from rlparity.causes.cause import Explanation
from rlparity.references.core.conventions import parts
from rlparity.worker.probes.probe import Check, Conduct, Probe, Verdict
from rlparity.worker.rule.differ import Quantity, zero_on_ties
from rlparity.worker.rule.trial import Trial
from rlparity.worker.targets.listing import claimed_references


class Ties(Probe):
    check = "ties"

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        predicted = trial.predicted(output)
        zero = predicted and zero_on_ties(trial, trial.base.outputs[output], predicted)
        if zero is not None:
            yield self.check if zero else self.mismatch(trial, output, Quantity("value"))


def why_not(conduct: Conduct) -> str | None:
    claimed = (part for each in claimed_references(conduct.subject) for _, part in parts(each))
    grouped = any(part.family == "groups" for part in claimed)
    return None if grouped else "it claims no advantage within groups"


CHECK = Check([Ties], why_not, occasion="with equal rewards in a group")

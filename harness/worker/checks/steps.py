"""Over consecutive calls, a target's state follows its reference's."""

from collections.abc import Iterator

from rlparity.causes.cause import Explanation
from rlparity.references.core.conventions import has_state
from rlparity.worker.probes.probe import Check, Conduct, Probe, Verdict
from rlparity.worker.rule.differ import differ
from rlparity.worker.rule.trial import Input, Trial
from rlparity.worker.targets.listing import claimed_references


class AfterSteps(Probe):
    check = "steps"
    inputs = (Input.CONSECUTIVE,)
    of_the_data = False

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        predicted = trial.predicted(output, causes)
        if predicted is not None and trial.representable(output, causes):
            found = differ(trial, output, trial.base.outputs[output], predicted)
            yield self.mismatch(trial, output, found) if found else self.check


def why_not(conduct: Conduct) -> str | None:
    is_stateful = any(map(has_state, claimed_references(conduct.subject)))
    runs_on = any(each.steps > 1 for each in conduct.subject.target.family.recipes)
    return None if is_stateful and runs_on else "it claims no state that lasts from call to call"


CHECK = Check([AfterSteps], why_not)

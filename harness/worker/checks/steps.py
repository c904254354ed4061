"""Over consecutive calls, a target's state follows its reference's."""

from collections.abc import Iterator

from rlparity.causes.cause import Explanation
from rlparity.worker.cases.generate import keeps_state
from rlparity.worker.probes.probe import Check, Conduct, Probe, Verdict
from rlparity.worker.rule.differ import differ
from rlparity.worker.rule.trial import Input, Trial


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
    return (
        None if keeps_state(conduct.subject) else "it claims no state that lasts from call to call"
    )


CHECK = Check([AfterSteps], why_not)

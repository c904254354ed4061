"""A setting outside its range is refused."""

from collections.abc import Iterator

from rlparity.causes.cause import Explanation
from rlparity.worker.probes.probe import Check, Conduct, Probe, Verdict
from rlparity.worker.rule.differ import Quantity
from rlparity.worker.rule.trial import Input, Trial


class Validation(Probe):
    check = "validation"
    inputs = (Input.INVALID_SETTING,)
    outputs = "main"
    needs_result = of_the_data = False

    def still_takes(self, trial: Trial, output: str) -> bool:
        return self.takes(trial)

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        accepted = Quantity("accepted", trial.invalid_setting or "")
        yield self.check if trial.base.raised else self.mismatch(trial, output, accepted)


def why_not(conduct: Conduct) -> str | None:
    ranged = any(option.invalid for option in conduct.subject.target.options.values())
    return None if ranged else "it has no setting with a range"


CHECK = Check([Validation], why_not, occasion="with a setting out of range")

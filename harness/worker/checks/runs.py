"""Valid input raises no exception. With no reference, the result must be finite too."""

from collections.abc import Iterator

from rlparity.causes.cause import Explanation
from rlparity.model.witness import Aspect
from rlparity.worker.probes.probe import Check, Probe, Verdict, failed_to_run
from rlparity.worker.rule.differ import Quantity
from rlparity.worker.rule.trial import Input, Trial


class Runs(Probe):
    check = "runs"
    also_judges = ("ties",)
    needs_result = False
    inputs = (Input.ORDINARY, Input.CONSECUTIVE)

    def takes(self, trial: Trial) -> bool:
        return trial.input in self.inputs

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        if trial.misfit is not None:
            if output == trial.subject.main_output:
                yield failed_to_run(self, trial, output, "exception", (trial.size, trial.misfit))
            return
        seen = trial.base.outputs.get(output)
        if seen is None:
            return
        if seen.finite or trial.predicted(output) is not None or not trial.representable(output):
            yield self.check
            return
        untied = trial.transform.untied(trial.case, trial.base.read | trial.transform.labels)
        if untied and not trial.related("untied", lambda: untied).base.is_broken(output):
            yield self.mismatch(trial, output, Quantity("value"), check="ties")
        else:
            # With no reference, nothing else would object to a target that always gives NaN.
            aspect: Aspect = "gradient" if seen.value.isfinite().all() else "value"
            yield failed_to_run(self, trial, output, aspect, trial.exhibit)


CHECK = Check([Runs], asserts="finite")

"""Valid input raises no exception. With no reference, the result must be finite too."""

from collections.abc import Iterator
from dataclasses import replace

from rlparity.causes.cause import Explanation
from rlparity.model.witness import Aspect
from rlparity.worker.probes.probe import Check, Mismatch, Probe, Verdict, failed_to_run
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


def on_two_tokens(lead: Mismatch) -> Mismatch | None:
    """A failure that was met on one token may need something else of its case, and be wrong."""
    if lead.check != Runs.check or (trial := lead.trial()).tokens != 1:
        return None
    if trial.domain.max_width == 1:
        return None
    column = int(trial.case.mask.nonzero()[0, 1])
    case = replace(trial.transform.keeping_columns(trial.case, [column, column]), recipe=None)
    found = lead.again(Trial(trial.examiner, case)) if trial.domain.admits(case.tensors) else None
    return found if found and found.severity != lead.severity else None


CHECK = Check([Runs], asserts="finite")

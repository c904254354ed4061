"""Extreme log-ratios give finite results wherever the true ones fit the dtype."""

from collections.abc import Iterator

from rlparity.causes.cause import Explanation
from rlparity.worker.probes.probe import Check, Conduct, Probe, Verdict, finite_result
from rlparity.worker.rule.trial import Input, Trial


class Finite(Probe):
    check = "finite"
    inputs = (Input.EXTREME,)
    needs_result = False

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        if not trial.representable(output):
            return
        # What fails on ordinary input too is another check's finding.
        if not trial.base.is_broken(output) or not _tamed(trial).base.is_broken(output):
            yield from finite_result(self, trial, output)


def _tamed(trial: Trial) -> Trial:
    """Every log-ratio cut down to at most 1, and each row's sum of them to 20."""
    most = min(1.0, 20 / trial.case.mask.shape[1])
    return trial.related("tamed", lambda: trial.transform.tamed(trial.case, most))


def why_not(conduct: Conduct) -> str | None:
    return None if any(spec.ratio_to for spec in conduct.fields) else "it reads no log-ratio"


CHECK = Check([Finite], why_not, "finite", occasion="at an extreme log-ratio")

"""Probes of the case itself: that it runs, and gives the reference's value and gradient."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from rlparity.causes.cause import Explanation
from rlparity.model.checks import Severity
from rlparity.references.core.groups import Groups
from rlparity.worker.observe import Observation
from rlparity.worker.predict import Prediction
from rlparity.worker.trial import Aspect, Failure, Trial, Verdict


def raised(trial: Trial, label: str, observation: Observation) -> Failure:
    return Failure("runs", "exception", ((label, observation),), severity=_severity(trial))


def _severity(trial: Trial) -> Severity:
    return "wrong" if trial.tokens >= 2 else "fragile"


def runs(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    base = trial.base
    if trial.misfit is not None:
        if output == trial.subject.main_output:
            yield raised(trial, trial.exhibit[0], trial.misfit)
        return
    seen = base.outputs.get(output)
    if seen is None:
        return
    if seen.finite or trial.predicted(output) is not None or not trial.representable(output):
        yield "runs"
    elif "rewards" in base.read and _has_tie(trial):
        yield Failure("ties", "value", (trial.exhibit,))
    else:
        # With no reference, nothing else would object to a target that always gives NaN.
        aspect: Aspect = "gradient" if seen.value.isfinite().all() else "value"
        yield Failure("runs", aspect, (trial.exhibit,), severity=_severity(trial))


def _has_tie(trial: Trial) -> bool:
    return bool(tied_rows(trial).any())


def tied_rows(trial: Trial) -> Tensor:
    """Rows whose group has more than one member and only one reward."""
    groups, rewards = Groups(trial.case.tensors["group"]), trial.case.tensors["rewards"].double()
    return (groups.size > 1) & (groups.max(rewards) == -groups.max(-rewards))


def reference(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    if trial.representable(output, causes):
        yield from _against(trial, output, trial.predicted(output, causes))


def paper(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    """A documented convention that departs from the paper: shown only where the claim holds."""
    claim = trial.subject.target.claims.get(output)
    formula = trial.subject.resolve(claim.paper, trial.case.settings) if claim else None
    if formula is None or formula == trial.subject.reference(output, trial.case.settings):
        return
    if any(isinstance(verdict, Failure) for verdict in reference(trial, output, causes)):
        return
    predicted = trial.predicted_by(trial.examiner.settled(formula, output, trial.case), output)
    if predicted is not None and predicted.finite:
        for verdict in _against(trial, output, predicted):
            if isinstance(verdict, Failure):
                yield replace(verdict, severity="note")


def _against(trial: Trial, output: str, predicted: Prediction | None) -> Iterator[Verdict]:
    if predicted is None:
        return
    seen, exhibits = trial.base.outputs[output], (trial.exhibit,)
    yield Failure("value", "value", exhibits) if trial.ruler.off_value(seen, predicted) else "value"
    if predicted.weights is not None:
        off = trial.ruler.off_gradient(seen, predicted)
        yield "gradient" if off is None else Failure("gradient", "gradient", exhibits, off[0])

"""Probes with input at the margins: empty, extreme, tied, or not allowed at all."""

from collections.abc import Iterator
from dataclasses import replace

from rlparity.causes.cause import Explanation
from rlparity.worker.agreement import tied_rows
from rlparity.worker.trial import Failure, Trial, Verdict
from rlparity.worker.variants import Variant, tamed


def _finite_result(check: str, trial: Trial, output: str) -> Iterator[Verdict]:
    seen = trial.base.outputs.get(output)
    if trial.base.raised is not None:
        if output == trial.subject.main_output:
            yield Failure(check, "exception", (trial.exhibit,))
    elif seen is not None and seen.finite:
        yield check
    elif seen is not None and seen.value.isfinite().all():
        name = next(k for k, gradient in seen.gradients.items() if not gradient.isfinite().all())
        yield Failure(check, "gradient", (trial.exhibit,), name)
    elif seen is not None:
        yield Failure(check, "value", (trial.exhibit,))


def empty(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    if trial.base.refused:
        yield "empty"
    elif not trial.base.is_broken(output) or not trial.filled.base.is_broken(output):
        yield from _finite_result("empty", trial, output)


def _tamed(trial: Trial) -> Trial:
    return trial.related("tamed", lambda: tamed(trial.case, trial.family))


def finite(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    if not trial.representable(output):
        return
    # What fails on ordinary input too is another check's finding.
    if not trial.base.is_broken(output) or not _tamed(trial).base.is_broken(output):
        yield from _finite_result("finite", trial, output)


def ties(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    predicted, seen = trial.predicted(output), trial.base.outputs[output]
    if predicted is None or not {"rewards", "group"} <= predicted.read:
        return
    rewards = trial.case.tensors["rewards"].double()
    got, wanted, tied, size = trial.ruler.aligned(
        seen.value, predicted.value, tied_rows(trial), rewards.abs().clamp(min=1)
    )
    tied = tied & (wanted.abs() <= 1e-9 * size)
    if tied.any():
        fine = got.abs() <= trial.ruler.precision.relative * size
        yield "ties" if (fine | ~tied).all() else Failure("ties", "value", (trial.exhibit,))


def validation(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    name = trial.invalid_setting
    if name is not None:
        accepted = Failure("validation", "accepted", (trial.exhibit,), name)
        yield "validation" if trial.base.raised else accepted


def detach(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    specs = trial.family.fields
    frozen = [s.name for s in specs if s.role == "frozen" and s.name in trial.base.read]
    if not frozen or not trial.base.outputs[output].gradients:
        return
    call = replace(trial.base.call, watch_frozen=True)
    _, observation = trial.varied("detach", lambda: Variant("", call), may_refuse=True)
    gradients = observation.outputs[output].gradients if output in observation.outputs else {}
    reached = [name for name in frozen if name in gradients and gradients[name].any()]
    exhibits = ((trial.exhibit[0], observation),)
    yield Failure("detach", "gradient", exhibits, ", ".join(reached)) if reached else "detach"

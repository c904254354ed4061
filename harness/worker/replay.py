"""Running a stored witness again, on any version."""

import torch

from rlparity.causes import restore_causes
from rlparity.model.requests import Replayed, ReplayWitness
from rlparity.model.witness import Exhibit
from rlparity.worker.compare import paired_gradients
from rlparity.worker.finding import expected_for
from rlparity.worker.observe import Observation
from rlparity.worker.probes import judge
from rlparity.worker.sentences import summarise
from rlparity.worker.suite import Suite
from rlparity.worker.trial import Examiner, Failure, Trial
from rlparity.worker.witness import make_witness, measurement, restore_case


def replay_witness(suite: Suite, request: ReplayWitness) -> Replayed:
    subject, stored, output = suite.subject(request.target), request.witness, request.output
    trial = Trial(Examiner(subject), restore_case(subject, stored.case))
    allowed = restore_causes(request.allowed)
    verdicts = judge(trial, stored.probe, output, allowed)
    failure = next(
        (v for v in verdicts if isinstance(v, Failure) and v.check == stored.check), None
    )
    if failure is None:
        # A probe that reports under another check's name has nothing to say when all is well.
        judged = bool(verdicts) or (stored.probe == "paper" and output in trial.base.outputs)
        why = f": it raises {trial.base.raised}" if trial.base.raised else ""
        summary = (
            f"{stored.check} holds on the witness."
            if judged
            else f"The witness cannot be judged{why}."
        )
        return Replayed(
            fails=False, judged=judged, same_outputs=False, summary=summary, witness=None
        )
    expected = expected_for(trial, stored.probe, output, failure, allowed)
    now = [observation for _, observation in failure.exhibits]
    return Replayed(
        fails=True,
        same_outputs=len(now) == len(stored.exhibits)
        and all(_same(trial, output, *pair) for pair in zip(stored.exhibits, now, strict=True)),
        summary=summarise(trial, output, failure, expected, bool(allowed)),
        witness=make_witness(trial, stored.probe, output, failure, expected),
    )


def _same(trial: Trial, output: str, stored: Exhibit, now: Observation) -> bool:
    seen = now.outputs.get(output)
    if stored.observed is None or seen is None:
        kinds = [(text or "").partition(":")[0] for text in (stored.raised, now.raised)]
        return kinds[0] == kinds[1]
    if "purity" in trial.subject.target.exempt:
        return True  # it draws random numbers
    before = measurement(stored.observed)
    pairs = [(before.value, seen.value), *(pair[1:] for pair in paired_gradients(before, seen))]
    relative = trial.ruler.precision.relative
    return all(
        old.shape == new.shape
        and torch.allclose(
            new,
            old,
            relative,
            relative * (float(old.nan_to_num(0, 0, 0).abs().max()) + 1e-3),
            equal_nan=True,
        )
        for old, new in pairs
    )

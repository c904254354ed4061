"""From a fault to a finding: a shrunk witness, and sentences."""

from dataclasses import replace

from rlparity.causes.cause import Explanation
from rlparity.model.findings import Finding
from rlparity.model.witness import Settings
from rlparity.worker.case import Case
from rlparity.worker.diagnosis.clues import what_is_known, when_it_raises
from rlparity.worker.diagnosis.fit import UNDEFINED
from rlparity.worker.listing import describe_claim, locate
from rlparity.worker.predict import Prediction
from rlparity.worker.probes import failure_of, judge
from rlparity.worker.sentences import summarise
from rlparity.worker.shrink import Shrinker
from rlparity.worker.sighting import Sighting
from rlparity.worker.triage import Fault, is_numeric
from rlparity.worker.trial import Examiner, Failure, Trial
from rlparity.worker.witness import make_witness

MOST_ALTERNATIVES = 8


def make_finding(examiner: Examiner, fault: Fault, profile: Settings | None) -> Finding:
    subject, output = examiner.subject, fault.lead.output
    sighting = _best_to_show(fault)
    trial, failure = _shrunk(examiner, fault, sighting)
    expected = expected_for(trial, sighting.probe, output, failure, fault.allowed)
    claim = subject.target.claims.get(output)
    diagnosis = None
    if fault.causes:
        diagnosis = fault.causes[-1].sentence(subject.reference(output, fault.settings))
    elif sighting.probe == "paper" and claim is not None:
        diagnosis = claim.convention
    known = None
    if failure.aspect == "exception" and sighting.probe == "runs":
        known = when_it_raises(examiner, fault.settings)
    elif diagnosis is None and is_numeric(fault.lead):
        known = what_is_known(fault)
    as_grave = [s.settings for s in fault.sightings if s.severity == fault.lead.severity]
    others = [settings for settings in as_grave if len(settings) <= len(fault.settings)]
    return Finding(
        id=fault.id,
        target=subject.id,
        version=subject.version,
        output=output,
        checks=fault.checks,
        settings=fault.settings,
        severity=fault.lead.severity,
        summary=summarise(trial, output, failure, expected, bool(fault.allowed)),
        cases_to_find=min(s.number for s in fault.sightings),
        witness=make_witness(trial, sighting.probe, output, failure, expected),
        diagnosis=diagnosis,
        causes=[cause.stored() for cause in fault.causes],
        known=known,
        allowed_for=fault.allowed_for,
        allowed_causes=[cause.stored() for cause in fault.allowed],
        also_with=[s for i, s in enumerate(others) if s not in [fault.settings, *others[:i]]][
            :MOST_ALTERNATIVES
        ],
        claim=None
        if sighting.check == "validation"
        else describe_claim(subject, output, fault.settings),
        location=(claim and claim.location) or locate(subject.target.location),
        in_profile=None
        if profile is None
        else _reaches(fault, sighting, trial, subject.overrides(profile)),
    )


def expected_for(
    trial: Trial, probe: str, output: str, failure: Failure, allowed: Explanation
) -> Prediction | None:
    if failure.aspect not in ("value", "gradient") or failure.check == "detach" or not trial.tokens:
        return None
    if probe == "paper":
        paper = trial.subject.resolve(
            trial.subject.target.claims[output].paper, trial.case.settings
        )
        return trial.predicted_by(
            paper and trial.examiner.settled(paper, output, trial.case), output
        )
    shown = failure.exhibits[0][1].call
    if shown.tensors is not trial.case.tensors:
        trial = Trial(trial.examiner, replace(trial.case, tensors=shown.tensors))
    return trial.predicted(output, allowed)


def _best_to_show(fault: Fault) -> Sighting:
    """A broken law convinces a maintainer without our reference, so it is preferred."""
    lead = fault.lead
    laws = [s for s in fault.sightings if s.probe in ("padding", "split") and fault.causes]
    return (
        next((s for s in laws if s.settings == lead.settings), lead) if is_numeric(lead) else lead
    )


def _shrunk(examiner: Examiner, fault: Fault, sighting: Sighting) -> tuple[Trial, Failure]:
    start = sighting.trial()
    metric = examiner.subject.is_metric(sighting.output)
    stays_explained = bool(fault.causes) and _is_explained(fault, sighting, start)
    best = start, sighting.first_failure()

    def fails(case: Case) -> bool:
        nonlocal best
        trial = Trial(examiner, case)
        failure = _unexplained(fault, sighting, trial)
        if failure is None or failure.weighs(metric) != sighting.severity:
            return False
        if stays_explained and not _is_explained(fault, sighting, trial):
            return False
        best = trial, failure
        return True

    case = replace(start.case, settings=fault.settings)
    if not fails(case):
        case = start.case
    Shrinker(case, start.family, start.domain, fails).shrink(sighting.probe)
    return best


def _unexplained(fault: Fault, sighting: Sighting, trial: Trial) -> Failure | None:
    check, probe, output = sighting.check, sighting.probe, sighting.output
    others = [*fault.unexplained_by, fault.allowed + fault.companion]
    try:
        if all(failure_of(check, trial, probe, output, causes) for causes in others):
            return failure_of(check, trial, probe, output, fault.allowed)
    except UNDEFINED:
        pass
    return None


def _is_explained(fault: Fault, sighting: Sighting, trial: Trial) -> bool:
    return sighting.check in judge(
        trial, sighting.probe, sighting.output, fault.causes + fault.companion
    )


def _reaches(fault: Fault, sighting: Sighting, witness: Trial, own: Settings) -> bool:
    """Whether the fault shows under the user's own settings."""
    if any(each.settings == own for each in fault.sightings):
        return True
    trial = Trial(witness.examiner, replace(witness.case, settings=own))
    if _unexplained(fault, sighting, trial) is None:
        return False
    return not fault.causes or _is_explained(fault, sighting, trial)

"""From a fault of one target to a finding: a shrunk witness, and sentences."""

from rlparity.model.findings import Finding
from rlparity.model.witness import Settings
from rlparity.worker.checks.effect import Effect, Trains
from rlparity.worker.checks.runs import Runs
from rlparity.worker.diagnosis.clues import what_is_known, when_it_raises
from rlparity.worker.diagnosis.stages import stage_of
from rlparity.worker.evidence.exhibits import make_witness
from rlparity.worker.evidence.grade import grade
from rlparity.worker.evidence.spread import spread_of
from rlparity.worker.evidence.summary import summarise
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.search.fault import Fault
from rlparity.worker.targets.listing import describe_claim, locate

MOST_ALTERNATIVES = 8


def make_finding(fault: Fault, shown: Mismatch, own: list[Settings] | None) -> Finding:
    """`own` is the settings of the user's runs; None without a profile."""
    trial, output, expected = shown.trial(), shown.output, shown.expected(fault.allowed)
    subject = trial.subject
    claim = subject.target.claims.get(output)
    diagnosis = known = None
    if fault.causes:
        diagnosis = fault.causes[-1].sentence(subject.reference(output, trial.case.settings))
    elif shown.probe.aside and claim is not None:
        diagnosis = claim.convention
    elif ignored := next((m.probe for m in fault.members if isinstance(m.probe, Effect)), None):
        diagnosis = f"{ignored.option} has no effect, though the formula depends on it."
    elif isinstance(shown.probe, Trains):
        diagnosis = "It has no gradient, so it trains nothing."
    stage, evidence = stage_of(fault, shown)
    if shown.aspect == "exception" and shown.probe == Runs():
        known = when_it_raises(trial.examiner, fault)
    elif diagnosis is None and fault.lead.numeric:
        known = what_is_known(fault, evidence)
    as_grave = [each.settings for each in fault.members if each.severity == fault.lead.severity]
    others = [settings for settings in as_grave if len(settings) <= len(fault.settings)]
    others = [each for i, each in enumerate(others) if each not in [fault.settings, *others[:i]]]
    severity, graded = grade(fault)
    return Finding(
        id=fault.id,
        target=subject.id,
        version=subject.version,
        output=output,
        checks=fault.checks,
        settings=fault.settings,
        severity=severity,
        graded=graded,
        requires={**subject.target.requires, **(claim.requires if claim else {}), **fault.settings},
        summary=summarise(shown, expected, bool(fault.allowed)),
        cases_to_find=min(each.number for each in fault.members),
        witness=make_witness(shown, expected),
        diagnosis=diagnosis,
        causes=[cause.stored() for cause in fault.causes],
        known=known,
        stage=stage,
        line=shown.exhibits[-1][1].raised_at,
        allowed_for=fault.allowed_for,
        allowed_causes=[cause.stored() for cause in fault.allowed],
        also_with=others[:MOST_ALTERNATIVES],
        claim=None if trial.invalid_setting else describe_claim(subject, output, fault.settings),
        location=(claim and claim.location) or locate(subject.target.location),
        in_profile=None if own is None else fault.shows_under(own, shown),
        spread=spread_of(fault),
    )


def smallest_to_show(fault: Fault) -> Mismatch:
    """A broken law convinces a maintainer without our reference, so it is preferred."""
    laws = (each for each in fault.members if each.probe.telling and fault.causes)
    return fault.shrunk(next((m for m in laws if m.settings == fault.lead.settings), fault.lead))

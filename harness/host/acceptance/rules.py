"""What an acceptance pins, and when it holds, lapses or is stale."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from rlparity.host.acceptance.accepted_file import Accepted, AcceptedChange, AcceptedFinding, Pinned
from rlparity.host.errors import WorkerFailed
from rlparity.model.checks import CHECKS, SEVERITIES
from rlparity.model.findings import Change, Finding, StoredCause, stable_id
from rlparity.model.requests import EarlierFault, Plan, Replayed, ReplayWitness
from rlparity.model.run import Run
from rlparity.model.targets import USER_VERSION
from rlparity.model.witness import Setting

Replay = Callable[[ReplayWitness], Replayed]
# A cause's parameters are fitted, so they vary a little with the cases.
FITTED_TOLERANCE = 1e-3


def pin_finding(finding: Finding, reason: str, earlier: AcceptedFinding | None) -> AcceptedFinding:
    exhibits = [replace(exhibit, batch={}) for exhibit in finding.witness.exhibits]
    # Which checks a fault breaks varies with the seed, so accepting it again adds to them.
    checks = {
        *finding.checks,
        *(earlier.checks if earlier and earlier.version == finding.version else []),
    }
    return AcceptedFinding(
        id=finding.id,
        reason=reason,
        target=finding.target,
        output=finding.output,
        version=finding.version,
        severity=finding.severity,
        checks=[check for check in CHECKS if check in checks],
        diagnosis=finding.diagnosis,
        pinned=Pinned(
            witness=replace(finding.witness, exhibits=exhibits, expected=None),
            causes=finding.causes,
            allowed=finding.allowed_causes,
            spread=finding.spread,
            after=len(finding.allowed_for),
        ),
    )


def pin_change(change: Change, reason: str, run: Run) -> AcceptedChange:
    old, new = run.upstreams
    return AcceptedChange(
        id=change.id,
        reason=reason,
        target=change.target,
        kind=change.kind,
        old=old.version,
        new=new.version,
        summary=change.summary,
    )


def as_earlier(entry: AcceptedFinding) -> EarlierFault:
    return EarlierFault(case=entry.witness.case, output=entry.output, causes=entry.pinned.causes)


def with_stored(plan: Plan, entries: Sequence[AcceptedFinding]) -> Plan:
    """The plan for a target that has these acceptances."""
    # Of two faults that would have one id, the first that is met gets it.
    in_order = sorted(entries, key=lambda entry: entry.pinned.after)
    return replace(plan, earlier=list(map(as_earlier, in_order)))


def judge_findings(
    findings: Sequence[Finding], entries: Sequence[AcceptedFinding], replay: Replay
) -> list[Finding]:
    """Given all the findings of one target, and its entries."""
    by_id, found = {each.id: each for each in entries}, {each.id for each in findings}
    judged = [_under_its_own_id(each, by_id, found, replay) for each in findings]
    taken = found | {each.id for each in judged}
    spare = {id: entry for id, entry in by_id.items() if id not in taken}
    for index, finding in enumerate(findings):
        if finding.id not in by_id and not judged[index].accepted:
            judged[index] = _under_a_former_id(finding, spare, replay)
    ids = {old.id: new.id for old, new in zip(findings, judged, strict=True)}
    return [replace(f, allowed_for=[ids.get(id, id) for id in f.allowed_for]) for f in judged]


def _under_its_own_id(
    finding: Finding, entries: Mapping[str, AcceptedFinding], found: set[str], replay: Replay
) -> Finding:
    """If its id is on file for another cause, it takes the one that it would have behind that."""
    entry, behind = entries.get(finding.id), [*finding.allowed_for, finding.id]
    judged = _judged(finding, entry, replay) if entry else finding
    id = stable_id(finding.target, finding.output, finding.checks[0], finding.settings, behind)
    if judged.accepted or id in found or not (entry or id in entries):
        return judged
    if entry and not _has_another_cause(finding, entry, replay):
        return judged
    renamed = replace(finding, id=id, acceptance=judged.acceptance)
    renamed = _under_its_own_id(renamed, entries, found, replay)
    return renamed if entry or renamed.accepted else judged


def _has_another_cause(finding: Finding, entry: AcceptedFinding, replay: Replay) -> bool:
    before, now = entry.pinned.causes, finding.causes
    if before and now and all(cause.is_plausible for cause in before):
        return before[-1].name not in {cause.name for cause in now}
    try:
        return replay(_replay_of(entry)).state == "holds"
    except WorkerFailed:
        return False


def _under_a_former_id(
    finding: Finding, spare: dict[str, AcceptedFinding], replay: Replay
) -> Finding:
    """An id changes if a case shows the fault in an earlier check, or under fewer settings.

    In other code, fewer settings may as well mean that the fault has spread.
    """
    place = finding.output, len(finding.allowed_for)
    for entry in spare.values():
        if (entry.output, entry.pinned.after) != place or entry.witness.check not in finding.checks:
            continue
        needs, needed = finding.settings.keys(), entry.witness.case.settings.keys()
        is_narrowed = needs < needed and entry.version == finding.version != USER_VERSION
        if is_narrowed or needs == needed:
            judged = _judged(replace(finding, accepted_as=entry.id), entry, replay)
            if is_narrowed or judged.accepted:
                del spare[entry.id]
                return judged
    return finding


def _judged(finding: Finding, entry: AcceptedFinding, replay: Replay) -> Finding:
    lapse, guards_less = _described_lapse(finding, entry), False
    if lapse is None:
        lapse, guards_less = _replayed_lapse(entry, replay)
    if lapse:
        return replace(finding, acceptance=f"Its acceptance lapsed: {lapse}.")
    guards_less &= finding.spread is not None
    return replace(finding, accepted=True, acceptance=entry.reason, guards_less=guards_less)


def _described_lapse(finding: Finding, entry: AcceptedFinding) -> str | None:
    if SEVERITIES.index(finding.severity) < SEVERITIES.index(entry.severity):
        why = f", because {finding.graded}" if finding.graded else ""
        return f"it was {entry.severity} and is now {finding.severity}{why}"
    if entry.diagnosis:
        # One with a number that was bent to fit may give way to a better diagnosis.
        was_bent = not all(cause.is_plausible for cause in entry.pinned.causes)
        fits = finding.diagnosis and (was_bent or _same_causes(entry.pinned.causes, finding.causes))
        return None if fits else f"the diagnosis no longer fits ({entry.diagnosis.rstrip('.')})"
    further = [c for c in finding.checks if not {c, *CHECKS[c].follows} & set(entry.checks)]
    return f"it now also fails {', '.join(further)}" if further else None


def _replay_of(entry: AcceptedFinding) -> ReplayWitness:
    allowed = entry.pinned.allowed
    return ReplayWitness(
        target=entry.target, output=entry.output, witness=entry.witness, allowed=allowed
    )


def _replayed_lapse(entry: AcceptedFinding, replay: Replay) -> tuple[str | None, bool]:
    """And whether less than a whole spread was compared."""
    try:
        replayed = replay(replace(_replay_of(entry), spread=entry.pinned.spread))
    except WorkerFailed as error:
        return f"its witness could not be run again ({error})", False
    if not replayed.same_outputs:
        return f"its witness no longer gives the outputs of version {entry.version}", False
    if replayed.departs_on:
        return f"it now fails in another way on {replayed.departs_on}", False
    return None, entry.pinned.spread is None or replayed.cases_lost > 0


def _same_causes(pinned: list[StoredCause], found: list[StoredCause]) -> bool:
    return len(pinned) == len(found) and all(
        any(_same_cause(one, other) for other in found) for one in pinned
    )


def _same_cause(one: StoredCause, other: StoredCause) -> bool:
    return (
        one.name == other.name
        and one.parameters.keys() == other.parameters.keys()
        and all(_close(value, other.parameters[name]) for name, value in one.parameters.items())
    )


def _close(one: Setting, other: Setting) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=FITTED_TOLERANCE)
    return one == other


def stale_findings(run: Run, accepted: Accepted) -> list[str]:
    """Only a target that ran to its end can show that a finding is gone."""
    unfinished = {result.target for result in run.results if result.outcome == "error"}
    ran = {each.target for each in run.results if each.outcome in ("pass", "fail")} - unfinished
    found = {finding.accepted_as or finding.id for finding in run.findings}
    return [each.id for each in accepted.finding if each.target in ran and each.id not in found]


def judge_changes(run: Run, accepted: Accepted) -> Run:
    """A change is accepted between two versions only, so a later one is looked at again."""
    if len(run.upstreams) != 2:
        return run
    versions = tuple(upstream.version for upstream in run.upstreams)
    here = {each.id: each for each in accepted.change if (each.old, each.new) == versions}
    elsewhere = {each.id: each for each in accepted.change}

    def judged(change: Change) -> Change:
        if entry := here.get(change.id):
            return replace(change, accepted=True, acceptance=entry.reason)
        if entry := elsewhere.get(change.id):
            lapse = f"Its acceptance lapsed: it is for {entry.old} to {entry.new}."
            return replace(change, acceptance=lapse)
        return change

    compared = {comparison.target for comparison in run.comparisons if comparison.cases}
    found = {change.id for change in run.changes}
    stale = [id for id, entry in here.items() if entry.target in compared and id not in found]
    return replace(run, changes=list(map(judged, run.changes)), stale=[*run.stale, *stale])

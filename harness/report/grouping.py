"""Findings with one cause, brought together and put in the order in which to read them."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal

from rlparity.model.checks import CHECKS, SEVERITIES
from rlparity.model.findings import Change, Finding, Impact, Line
from rlparity.model.run import CommonCause, Run

Standing = Literal["failing", "reported", "outside", "accepted"]
"""`reported` is below --fail-on; `outside` is not reached by the user's profile."""
STANDINGS: tuple[Standing, ...] = ("failing", "reported", "outside", "accepted")
_KINDS = ("regressed", "changed", "default", "removed", "fixed", "added")
_OF_A_FACTOR, _OF_THE_UNMEASURED = 0.25, 0.1
"""The weights of a doubled gradient, and of a fault with no figure. A right angle has 1."""


@dataclass(frozen=True)
class FindingGroup:
    standing: Standing
    findings: list[Finding]
    """The one that needs the fewest settings comes first and speaks for the rest."""

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def id(self) -> str:
        members = sorted(f"{each.id} {each.version}" for each in self.findings)
        return "cause-" + hashlib.sha256(ascii(members).encode()).hexdigest()[:6]

    @property
    def headline(self) -> str:
        if self.first.severity == "note" and len({_said(each) for each in self.findings}) > 1:
            return _kind_of_note(self.first)
        return _said(self.first)

    @property
    def line(self) -> Line | None:
        """The one that all its findings with a line share."""
        own = {each.line for each in self.findings} - {None}
        inner = {each.inner_line for each in self.findings} - {None}
        return next((lines.pop() for lines in (own, inner) if len(lines) == 1), None)

    @property
    def largest(self) -> Finding:
        return max(self.findings, key=lambda each: weight(each.impact))

    @property
    def is_folded(self) -> bool:
        """Notes of one kind: the first does not speak for the others."""
        return self.first.severity == "note" and len(self.findings) > 1


def owner(target: str) -> str:
    """The upstream or file that a target's id starts with."""
    return target.partition("/")[0]


def weight(impact: Impact | None) -> float:
    """The sine of the angle by which the gradient turns, and less for its length; by how often."""
    if impact is None:
        return 0.0
    often = (impact.shows_on or 0) / impact.batches if impact.batches else 1.0
    cosine, ratio = impact.gradient_cosine, impact.gradient_norm_ratio
    if cosine is None or not ratio:
        return often * (1.0 if ratio == 0 else _OF_THE_UNMEASURED)
    turned = math.sqrt(max(1 - max(cosine, 0) ** 2, 0))
    return often * (turned + _OF_A_FACTOR * min(abs(math.log2(ratio)), 1))


def group_findings(run: Run) -> list[FindingGroup]:
    failing = {id(finding) for finding in run.failing_findings()}
    alike: dict[tuple[Standing, Hashable], list[Finding]] = defaultdict(list)
    by_id = {(finding.id, finding.version): finding for finding in run.findings}
    steps = {target.id for target in run.targets if target.reach == "trainer"}
    for finding in run.findings:
        joined = by_id.get((finding.joins[0], finding.version)) if finding.joins else None
        leader = _behind(joined or finding, run.findings)
        leader = leader if leader.target in steps else _with_a_line(leader, run.findings)
        cause = _cause(leader, is_step=leader.target in steps)
        alike[_standing(finding, id(finding) in failing), cause].append(finding)
    groups = [
        FindingGroup(standing, sorted(findings, key=_simplicity))
        for (standing, _), findings in alike.items()
    ]
    return sorted(groups, key=_urgency)


def with_causes(run: Run) -> Run:
    causes = [
        CommonCause(
            id=group.id,
            title=group.headline,
            severity=group.first.severity,
            findings=[each.id for each in group.findings],
        )
        for group in group_findings(run)
    ]
    return replace(run, causes=causes)


@dataclass(frozen=True)
class ChangeGroup:
    standing: Standing
    changes: list[Change]
    """The first speaks for the rest."""


def group_changes(run: Run) -> list[ChangeGroup]:
    """One edit of an upstream shows under many settings, and in each output that it reaches."""
    alike: dict[tuple[Standing, Hashable], list[Change]] = defaultdict(list)
    for standing, change in ranked_changes(run):
        has_numbers = change.witness is not None
        key = (change.target, change.kind, change.metric) if has_numbers else change.id
        alike[standing, key].append(change)
    return [ChangeGroup(standing, changes) for (standing, _), changes in alike.items()]


def ranked_changes(run: Run) -> list[tuple[Standing, Change]]:
    failing = {id(change) for change in run.failing_changes()}
    ranked = [(_standing(change, id(change) in failing), change) for change in run.changes]
    return sorted(
        ranked,
        key=lambda pair: (
            STANDINGS.index(pair[0]),
            pair[1].metric,
            bool(pair[1].settings),
            -round(weight(pair[1].impact), 3),
            _KINDS.index(pair[1].kind),
            pair[1].target,
        ),
    )


def finding_names(run: Run) -> dict[tuple[str, str], str]:
    """By id and version, a name for files and links: the id, unless two versions share it."""
    uses = Counter(finding.id for finding in run.findings)
    return {
        (each.id, each.version): re.sub(
            r"[^A-Za-z0-9_.-]+", "-", each.id if uses[each.id] == 1 else f"{each.version}-{each.id}"
        )
        for each in run.findings
    }


def _standing(item: Finding | Change, fails: bool) -> Standing:
    if fails:
        return "failing"
    if item.accepted:
        return "accepted"
    return "outside" if item.in_profile is False else "reported"


def _said(finding: Finding) -> str:
    if finding.diagnosis:
        return finding.diagnosis
    raised = finding.witness.exhibits[-1].raised if finding.witness.exhibits else None
    if raised and finding.checks[0] != "empty":
        return f"{'It' if raised.startswith('returns') else 'Raises'} {raised.rstrip('.')}."
    check = CHECKS.get(finding.checks[0])
    return check.fails_as if check else finding.summary


def _kind_of_note(finding: Finding) -> str:
    check = CHECKS.get(finding.checks[0])
    if check is None or check.severity == "note":
        return check.fails_as if check else finding.checks[0]
    if finding.graded:
        return f"{finding.graded[0].upper()}{finding.graded[1:]}."
    if finding.claim and finding.claim.metric:
        return "A logged metric is off; the loss does not depend on it."
    return "A documented convention departs from the paper."


def _behind(finding: Finding, findings: list[Finding]) -> Finding:
    """A setting that is ignored explains whatever else differs only under it."""
    if finding.checks == ["effect"] or (finding.diagnosis and finding.line):
        return finding
    place = attrgetter("target", "version", "severity", "output", "settings")
    ignored = (each for each in findings if each.checks == ["effect"])
    return next((each for each in ignored if place(each) == place(finding)), finding)


def _with_a_line(finding: Finding, findings: list[Finding]) -> Finding:
    """One that has none goes with the callers of a helper that have its diagnosis."""
    if finding.line or not finding.diagnosis:
        return finding
    own = owner(finding.target), finding.version, finding.severity, finding.diagnosis
    callers = (each for each in findings if each.inner_line)
    alike = [f for f in callers if (owner(f.target), f.version, f.severity, f.diagnosis) == own]
    return alike[0] if len(alike) > 1 and len({f.inner_line for f in alike}) == 1 else finding


def _cause(finding: Finding, is_step: bool) -> Hashable:
    """By the line, and by what goes wrong there. Without one, by what else is known."""
    if finding.severity == "note":
        return _kind_of_note(finding)
    scope = (owner(finding.target), finding.version, finding.severity)
    raises = finding.witness.aspect == "exception"
    if line := finding.inner_line or finding.line:
        own = finding.causes[-1].name if finding.causes else finding.checks[0]
        return (*scope, line.file, line.number, raises or own)
    if finding.diagnosis:
        return (*scope, finding.diagnosis, is_step)  # A step has joined what it shares one with.
    if is_step:
        # A step is many functions, so to break one check in it does not make two findings alike.
        return (*scope, _said(finding) if raises else (finding.checks[0], repr(finding.settings)))
    # Other settings switch on other code, so what needs them is another fault.
    needs = sorted({*finding.settings, *finding.requires})
    within = finding.severity == "wrong" and (finding.output, *needs)
    place = (finding.location or finding.target, within)
    return (*scope, finding.checks[0], finding.witness.aspect, place)


def _simplicity(finding: Finding) -> tuple[bool, bool, int, int, int, str]:
    needs = len(finding.requires), len(finding.settings)
    return (
        bool(finding.joins),
        finding.checks != ["effect"],
        *needs,
        len(finding.target),
        finding.target,
    )


def _urgency(group: FindingGroup) -> tuple[int, int, float, int, int, str]:
    first = group.first
    return (
        STANDINGS.index(group.standing),
        SEVERITIES.index(first.severity),
        -round(weight(group.largest.impact), 3),
        len(first.requires) * (not group.is_folded),
        -len(group.findings),
        first.id,
    )

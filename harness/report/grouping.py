"""Findings with one cause, brought together and put in the order in which to read them."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from rlparity.model.checks import CHECKS, SEVERITIES, table_order
from rlparity.model.findings import Change, Finding
from rlparity.model.run import Run

Standing = Literal["failing", "reported", "outside", "accepted"]
"""`reported` is below --fail-on; `outside` is not reached by the user's profile."""
STANDINGS: tuple[Standing, ...] = ("failing", "reported", "outside", "accepted")
_FEW = 30
_KINDS = ("regressed", "changed", "default", "removed", "fixed", "added")


@dataclass(frozen=True)
class FindingGroup:
    standing: Standing
    findings: list[Finding]
    """The one that needs the fewest settings comes first and speaks for the rest."""

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def headline(self) -> str:
        first = self.first
        if first.diagnosis:
            return first.diagnosis
        if len(self.findings) == 1 or first.severity == "wrong" or first.checks[0] not in CHECKS:
            return first.summary
        return f"Fails {first.checks[0]}, which asks that {CHECKS[first.checks[0]].holds_when}."


def owner(target: str) -> str:
    """The upstream or file that a target's id starts with."""
    return target.partition("/")[0]


def group_findings(run: Run) -> list[FindingGroup]:
    failing = {id(finding) for finding in run.failing_findings()}
    crowded = len(run.findings) > _FEW
    alike: dict[tuple[Standing, Hashable], list[Finding]] = defaultdict(list)
    by_id = {(finding.id, finding.version): finding for finding in run.findings}
    steps = {target.id for target in run.targets if target.reach == "trainer"}
    for finding in run.findings:
        joined = by_id.get((finding.joins[0], finding.version)) if finding.joins else None
        # A step is many functions, so to break one check in it does not make two findings alike.
        is_alone = finding.target in steps and not (joined or finding.diagnosis)
        cause = finding.id if is_alone else _cause(joined or finding, crowded)
        alike[_standing(finding, id(finding) in failing), cause].append(finding)
    groups = [
        FindingGroup(standing, sorted(findings, key=_simplicity))
        for (standing, _), findings in alike.items()
    ]
    return sorted(groups, key=_urgency)


def ranked_changes(run: Run) -> list[tuple[Standing, Change]]:
    failing = {id(change) for change in run.failing_changes()}
    ranked = [(_standing(change, id(change) in failing), change) for change in run.changes]
    return sorted(
        ranked,
        key=lambda pair: (
            STANDINGS.index(pair[0]),
            pair[1].metric,
            bool(pair[1].settings),
            pair[1].impact is None,  # one that ordinary batches show comes first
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


def _cause(finding: Finding, crowded: bool) -> Hashable:
    """Without a diagnosis, findings are alike if they break one check in one function.

    In a crowded run, lesser findings are alike if they break one check in one upstream.
    """
    scope = (owner(finding.target), finding.version, finding.severity)
    if finding.diagnosis:
        return (*scope, finding.diagnosis)
    if crowded and finding.severity != "wrong":
        return (*scope, finding.checks[0])
    place = (finding.location or finding.target, finding.output)
    return (*scope, finding.checks[0], finding.witness.aspect, place)


def _simplicity(finding: Finding) -> tuple[bool, int, int, str]:
    return bool(finding.joins), len(finding.settings), len(finding.target), finding.target


def _urgency(group: FindingGroup) -> tuple[int, int, str, bool, bool, int, str]:
    first = group.first
    return (
        STANDINGS.index(group.standing),
        SEVERITIES.index(first.severity),
        owner(first.target),
        bool(first.settings),
        not first.diagnosis,
        table_order(first.checks[0]) if first.checks[0] in CHECKS else len(CHECKS),
        first.id,
    )

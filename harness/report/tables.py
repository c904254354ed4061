"""The report's tables as data: upstreams, the target × check matrix, and across frameworks."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from rlparity.model.checks import CHECKS, SEVERITIES
from rlparity.model.findings import Finding
from rlparity.model.run import Result, Run
from rlparity.model.targets import TargetInfo, Upstream
from rlparity.report.grouping import owner

_TOPICS = ("PPO", "GRPO advantage", "GSPO", "CISPO", "KL")


@dataclass(frozen=True)
class TargetRow:
    info: TargetInfo
    anchor: str
    results: dict[str, Result]
    findings: list[Finding]
    """The gravest first."""

    def behind(self, check: str) -> list[Finding]:
        return [finding for finding in self.findings if check in finding.checks]

    @property
    def tags(self) -> list[str]:
        """What the severity filter matches."""
        unrun = any(result.outcome == "error" for result in self.results.values())
        return sorted({finding.severity for finding in self.findings}) + ["error"] * unrun

    @property
    def wrong_by_default(self) -> list[Finding]:
        return [each for each in self.findings if each.severity == "wrong" and not each.settings]


@dataclass(frozen=True)
class OwnerRow:
    """An upstream at one version, or a user's file."""

    name: str
    version: str
    upstream: Upstream | None
    targets: int
    counts: Counter[str]
    """Findings by severity, or "accepted"; and targets with an "error"."""


def target_rows(run: Run) -> list[TargetRow]:
    infos = {(info.id, info.version): info for info in run.targets}
    results: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    findings = defaultdict(list)
    for result in run.results:
        results[result.target, result.version][result.check] = result
    for finding in sorted(run.findings, key=lambda f: (f.accepted, SEVERITIES.index(f.severity))):
        findings[finding.target, finding.version].append(finding)
    return [
        TargetRow(
            infos.get(key) or TargetInfo(id=key[0], upstream=None, version=key[1]),
            f"target-{number}",
            results[key],
            findings[key],
        )
        for number, key in enumerate(dict.fromkeys([*infos, *results, *findings]))
    ]


def check_columns(run: Run) -> list[str]:
    return list(dict.fromkeys([*CHECKS, *(result.check for result in run.results)]))


def owner_rows(run: Run, rows: list[TargetRow]) -> list[OwnerRow]:
    upstreams = {(each.name, each.version): each for each in run.upstreams}
    members = defaultdict(list)
    for row in rows:
        members[row.info.upstream or owner(row.info.id), row.info.version].append(row)
    return [
        OwnerRow(*key, upstreams.get(key), len(members[key]), _counts(members[key]))
        for key in dict.fromkeys([*upstreams, *members])
    ]


def _counts(rows: list[TargetRow]) -> Counter[str]:
    findings = [finding for row in rows for finding in row.findings]
    counts = Counter[str]("accepted" if each.accepted else each.severity for each in findings)
    counts["error"] = sum("error" in row.tags for row in rows)
    return counts


def across_frameworks(rows: list[TargetRow]) -> dict[str, list[TargetRow]]:
    by_topic: dict[str, list[TargetRow]] = {topic: [] for topic in _TOPICS}
    for row in rows:
        if row.info.topic:
            by_topic.setdefault(row.info.topic, []).append(row)
    return {topic: members for topic, members in by_topic.items() if members}

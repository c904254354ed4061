"""Everything that one run found: what the JSON holds and every report reads."""

from dataclasses import field
from typing import Literal

from rlparity.model.checks import CHECKS, Severity
from rlparity.model.findings import Change, Finding
from rlparity.model.record import Record
from rlparity.model.targets import TargetInfo, Upstream
from rlparity.model.training_run import TrainingRun

SCHEMA = 1
PROFILE_CLIP = 0.2
Outcome = Literal["pass", "fail", "error", "not_reached", "not_applicable"]


class Result(Record):
    target: str
    version: str
    check: str
    outcome: Outcome
    cases: int = 0
    reason: str | None = None


def unjudged(target: str, version: str, outcome: Outcome, reason: str) -> list[Result]:
    """The results of a target on which no check could run."""
    return [
        Result(target=target, version=version, check=check, outcome=outcome, reason=reason)
        for check in CHECKS
    ]


class CommonCause(Record):
    """The findings that have one cause. Its id is good within its result."""

    id: str
    title: str
    severity: Severity
    findings: list[str]


class Comparison(Record):
    """What an upgrade compared in one target, and what it could not."""

    target: str
    cases: int
    outputs: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)


class BatchProfile(Record):
    """A description of a user's saved batch."""

    name: str
    rows: int
    width: int
    padding_share: float
    clipped_share: float | None = None
    """Of the valid tokens, those whose gradient PPO drops when it clips at 1 ± PROFILE_CLIP."""
    log_ratio_quantiles: dict[str, float] = field(default_factory=dict)
    effective_sample_share: float | None = None
    """(Σw)² / (n Σw²), over the ratios w of the n valid tokens."""
    fields: dict[str, str] = field(default_factory=dict)
    """The name that each field has in the file."""
    ignored: list[str] = field(default_factory=list)
    non_finite_filler: dict[str, int] = field(default_factory=dict)
    """By field, the masked slots that held NaN or an infinity. They were checked as 0."""
    ran: list[str] = field(default_factory=list)
    """The targets that ran on it."""
    not_run: dict[str, str] = field(default_factory=dict)
    """The reason, by target."""


class Run(Record):
    schema: int = SCHEMA
    complete: bool
    command: Literal["check", "upgrade"] = "check"
    seed: int
    started: str = ""
    """ISO 8601, UTC."""
    seconds: float = 0.0
    tools: dict[str, str] = field(default_factory=dict)
    """Versions of rlparity, torch, Hypothesis and Python; the device and dtype, if chosen."""
    fail_on: Literal["wrong", "fragile"] = "wrong"
    shard: list[int] | None = None
    """[index, count], counted from 1."""
    asked: dict[str, str] = field(default_factory=dict)
    """What shards must agree on besides the seed and the tools: options, and digests of files."""
    suites: dict[str, str] = field(default_factory=dict)
    """For each upstream and file, a digest of its targets, its own code and its profile."""
    upstreams: list[Upstream] = field(default_factory=list)
    """For an upgrade, the old version and then the new."""
    targets: list[TargetInfo] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    causes: list[CommonCause] = field(default_factory=list)
    """Worst first. Filled in when the reports are written."""
    changes: list[Change] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    """Ids of acceptances whose finding no longer occurs."""
    problems: list[str] = field(default_factory=list)
    """What made the run incomplete, besides unavailable upstreams and `error` results."""
    batches: list[BatchProfile] = field(default_factory=list)
    runs: list[TrainingRun] = field(default_factory=list)
    """Of `preflight`, whose `command` is that of the comparison which it makes."""

    def failing_findings(self) -> list[Finding]:
        fails = {"wrong", self.fail_on}
        return [
            finding
            for finding in self.findings
            if finding.severity in fails
            and not finding.accepted
            and finding.in_profile is not False
        ]

    def failing_changes(self) -> list[Change]:
        return [
            change
            for change in self.changes
            if change.kind != "added"
            and not change.metric
            and not change.accepted
            and change.in_profile is not False
        ]

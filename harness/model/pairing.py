"""Requests that involve two workers, and `identify`, which `match` builds on."""

from dataclasses import dataclass, field
from typing import Any, Generic, Literal

from rlparity.model.findings import Change, Impact, stable_id
from rlparity.model.requests import Answer, Plan, Request
from rlparity.model.run import Comparison
from rlparity.model.witness import Settings, Witness


@dataclass(frozen=True, kw_only=True)
class Question(Request[bytes]):
    """From one worker to the other. It holds tensors, so the host passes it on unread."""

    handler = "rlparity.worker.pairs.side:answer"

    target: str
    payload: bytes


@dataclass(frozen=True)
class Begin(Request[Question | Answer], Generic[Answer]):
    """Starts a request whose handler may put questions to another worker."""

    handler = "rlparity.worker.relay:begin"

    request: Request[Answer]


@dataclass(frozen=True)
class Resume(Request[Any]):
    handler = "rlparity.worker.relay:resume"

    reply: bytes


@dataclass(frozen=True, kw_only=True)
class Compared:
    comparison: Comparison
    changes: list[Change] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class CompareTarget(Request[Compared]):
    """For the new version's worker, with the old version's as the other."""

    handler = "rlparity.worker.pairs.upgrade:compare_target"

    target: str
    plan: Plan


@dataclass(frozen=True, kw_only=True)
class ReplayedChange:
    like: Literal["old", "new", "neither"]
    summary: str


@dataclass(frozen=True, kw_only=True)
class ReplayChange(Request[ReplayedChange]):
    handler = "rlparity.worker.pairs.change_witness:replay_change"

    target: str
    output: str
    witness: Witness


@dataclass(frozen=True, kw_only=True)
class Identity:
    output: str
    reference: str | None
    """The repr of the reference that fits, or None."""
    cases: int = 0
    """The fresh cases on which it was confirmed."""
    remarks: list[str] = field(default_factory=list)
    error: str | None = None
    """Why no search could be made."""


@dataclass(frozen=True, kw_only=True)
class IdentifyTarget(Request[list[Identity]]):
    handler = "rlparity.worker.formulas.identify:identify_target"

    target: str
    settings: Settings = field(default_factory=dict)
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Match:
    target: str
    output: str
    settings: Settings
    """Those that differ from the upstream's defaults."""
    confirmed_on: int
    """The number of fresh cases on which both agree; 0 if this is only the nearest."""
    compared: Literal["gradients", "values"]
    differences: list[str]
    """What these settings do not remove."""
    impact: Impact | None = None


@dataclass(frozen=True, kw_only=True)
class Matched:
    match: Match | None
    """None if no target takes the same inputs and gives the same kind of output."""
    not_tried: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class MatchTarget(Request[Matched]):
    """For the worker of the upstream that is searched, with that of `target` as the other."""

    handler = "rlparity.worker.formulas.match:match_target"

    target: str
    output: str
    settings: Settings
    candidates: list[str]
    seed: int = 0


def default_change_id(target: str, option: str) -> str:
    return stable_id(target, option, "default", [], [])

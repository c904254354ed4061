"""Findings, and the changes between two versions."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import field
from typing import Literal

from rlparity.model.checks import Severity
from rlparity.model.record import Record
from rlparity.model.targets import ClaimInfo
from rlparity.model.witness import Array, Settings, Spread, Witness

SCRIPT_FOLDERS = 'FOLDERS = ["."]  # where rlparity ran'
"""A line of a script. The one that is written to a file also gets the way there from that file."""


def is_as_written(x: float) -> bool:
    """Whether a person would write it: three digits, a whole number, 1 ± one digit, or an nth."""

    def has(digits: int, number: float) -> bool:
        return math.isclose(float(f"{number:.{digits}g}"), number, rel_tol=1e-9)

    return math.isfinite(x) and (
        has(3, x) or has(1, x - 1) or x % 1 == 0 or round(1 / x, 9) % 1 == 0
    )


class StoredCause(Record):
    """A cause from the diagnosis library, with its fitted parameters."""

    name: str
    parameters: Settings = field(default_factory=dict)

    @property
    def is_plausible(self) -> bool:
        """An acceptance may hold a number that was bent to fit."""
        return all(is_as_written(x) for x in self.parameters.values() if isinstance(x, float))


class Plot(Record):
    kind: Literal["cause", "training"]
    title: str
    x_label: str
    y_label: str
    x: list[float]
    series: dict[str, list[Array]]
    caption: str = ""


class Impact(Record):
    """How far two losses are apart on realistic batches. None where it has no meaning."""

    on: str
    """The batches, in words."""
    value_before: float | None
    value_after: float | None
    gradient_norm_ratio: float | None
    gradient_cosine: float | None
    shows: bool | None = None
    """On a saved batch: whether the finding's check fails on it."""
    rows: list[int] = field(default_factory=list)
    """Then the fewest rows of the file on which it was seen to fail, counted from 0."""
    tokens: list[list[int]] = field(default_factory=list)
    """And the [row, column] of the tokens that it needs in them; at most the first 256."""
    token_count: int | None = None
    """How many it needs in all."""
    batches: int | None = None
    """Of generated batches: how many there were."""
    shows_on: int | None = None
    """And on how many of them the finding's check fails."""
    largest_error: float | None = None
    """Of an output by row or by token, such as an advantage: of any one entry."""


class Line(Record):
    file: str
    number: int
    code: str


class Remedy(Record):
    """Each part was run, and removed the finding."""

    settings: Settings | None = None
    version: str | None = None
    patch: str | None = None
    """A unified diff."""


Stage = Literal["advantages", "log-probs", "loss", "accumulation"]


class Finding(Record):
    id: str
    target: str
    version: str
    output: str
    checks: list[str]
    settings: Settings
    severity: Severity
    accepted: bool = False
    summary: str
    """What was seen, with the witness's numbers."""
    cases_to_find: int
    witness: Witness
    diagnosis: str | None = None
    causes: list[StoredCause] = field(default_factory=list)
    """The diagnosis as data: the causes allowed for, then this finding's own."""
    known: str | None = None
    """What is known where no diagnosis fits."""
    stage: Stage | None = None
    """Of a training step: the part of it that is at fault, if that could be told."""
    joins: list[str] = field(default_factory=list)
    """Of a training step: the findings of function targets that have the same cause."""
    allowed_for: list[str] = field(default_factory=list)
    allowed_causes: list[StoredCause] = field(default_factory=list)
    """The causes that were allowed for when the witness failed."""
    also_with: list[Settings] = field(default_factory=list)
    """Other values of `settings` that fail alike."""
    claim: ClaimInfo | None = None
    location: str | None = None
    script: str | None = None
    plots: list[Plot] = field(default_factory=list)
    impacts: list[Impact] = field(default_factory=list)
    """The reference (before) against the target (after) on the user's batches."""
    in_profile: bool | None = None
    """None without a profile."""
    acceptance: str | None = None
    """The reason for accepting it, or why an acceptance lapsed."""
    accepted_as: str | None = None
    """The id of its acceptance, if that is the one that it had while it needed more settings."""
    guards_less: bool = False
    """It is accepted, but by an entry whose spread is missing or no longer runs."""
    spread: Spread | None = None
    """Where no cause predicts the target's numbers: what an acceptance pins besides the witness."""
    line: Line | None = None
    inner_line: Line | None = None
    """Where a helper that `line` calls does what is at fault."""
    tied_lines: list[Line] = field(default_factory=list)
    """In place of a line: a change to any one of these restores parity."""
    impact: Impact | None = None
    """The reference (before) against the target (after) on realistic generated batches."""
    unmeasured: str | None = None
    """Why there is no `impact`."""
    graded: str | None = None
    """Why its severity is not that of its check."""
    remedy: Remedy = field(default_factory=Remedy)
    requires: Settings = field(default_factory=dict)
    """`settings`, and what the target itself sets against the framework's defaults."""


ChangeKind = Literal["fixed", "regressed", "changed", "default", "added", "removed"]


class Change(Record):
    id: str
    target: str
    kind: ChangeKind
    summary: str
    output: str | None = None
    metric: bool = False
    settings: Settings = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)
    """Those that were fixed or broke."""
    witness: Witness | None = None
    """Its exhibits are the old version's call and the new version's."""
    impact: Impact | None = None
    restored_by: Settings | None = None
    plots: list[Plot] = field(default_factory=list)
    accepted: bool = False
    in_profile: bool | None = None
    acceptance: str | None = None


def stable_id(
    target: str, output: str, check: str, setting_names: Iterable[str], allowed_for: Iterable[str]
) -> str:
    """A readable name, safe in a path, a URL and a shell, that no seed or version changes."""
    identity = json.dumps([target, output, check, sorted(setting_names), sorted(allowed_for)])
    words = re.sub(r"[^A-Za-z0-9_]+", "-", f"{target}-{output}-{check}").strip("-")
    return f"{words[:120]}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"


def default_change_id(target: str, option: str) -> str:
    return stable_id(target, option, "default", [], [])

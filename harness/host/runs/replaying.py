"""Findings and changes of earlier runs, by id, and what each of them gives on another version."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from rlparity.host.acceptance.accepted_file import AcceptedFinding
from rlparity.host.errors import UsageError, WorkerFailed, suggestion
from rlparity.host.project.project import Project
from rlparity.host.runs.results import LATEST_RESULT, read_result
from rlparity.host.workers.process import Worker
from rlparity.model.findings import Change, Finding, StoredCause, default_change_id
from rlparity.model.requests import Listing, ReplayChange, Replayed, ReplayWitness
from rlparity.model.run import Run
from rlparity.model.targets import TargetInfo
from rlparity.model.witness import Witness


@dataclass(frozen=True, kw_only=True)
class Replayable:
    id: str
    kind: Literal["finding", "change"]
    target: str
    output: str | None
    version: str
    """Where it was found; of a change, the new version."""
    witness: Witness | None
    allowed: list[StoredCause] = field(default_factory=list)
    device: str = "cpu"
    """Where it was found, if its result says so."""

    def outcome(self, worker: Worker, listing: Listing) -> Replayed:
        info = next((each for each in listing.targets if each.id == self.target), None)
        if info and info.broken:
            return Replayed(None, info.broken)
        if self.witness is None or self.output is None:
            return self._listed(info)
        if info is None:
            return Replayed("absent" if self.kind == "finding" else None, "It has no such target.")
        kind = ReplayChange if self.kind == "change" else ReplayWitness
        try:
            replayed = worker.ask(
                kind(
                    target=self.target,
                    output=self.output,
                    witness=self.witness,
                    allowed=self.allowed,
                    device=worker.environment.device,
                )
            )
        except WorkerFailed as error:
            return Replayed(None, str(error))
        if replayed.state == "holds" and worker.environment.device == "cpu" != self.device:
            advice = f"That is on the CPU, and it was found with --device {self.device}."
            return Replayed("holds", f"{replayed.summary} {advice}")
        if replayed.state != "fails" or replayed.same_outputs:
            return replayed
        return Replayed("fails", f"{replayed.summary} On {self.version} it gave other numbers.")

    def _listed(self, info: TargetInfo | None) -> Replayed:
        """A change with no witness: a default, or a target that came or went."""
        if self.output is not None:
            return Replayed(None, "An output that came or went has no witness.")
        if info is None:
            return Replayed("absent", "It has no such target.")
        for name, value in info.defaults.items():
            if default_change_id(self.target, name) == self.id:
                return Replayed(repr(value), f"The default of {name} is {value!r}.")
        return Replayed("present", "It has this target.")


def stored_change(change: Change, run: Run) -> Replayable:
    return Replayable(
        id=change.id,
        kind="change",
        target=change.target,
        output=change.output,
        version=run.upstreams[-1].version if run.upstreams else "",
        witness=change.witness,
    )


def stored_finding(finding: Finding | AcceptedFinding, allowed: list[StoredCause]) -> Replayable:
    return Replayable(
        id=finding.id,
        kind="finding",
        target=finding.target,
        output=finding.output,
        version=finding.version,
        witness=finding.witness,
        allowed=allowed,
    )


def find_stored(given: str, result: Path | None, project: Project) -> Replayable:
    """In the result, or else among the project's acceptances."""
    stored = {f.id: stored_finding(f, f.pinned.allowed) for f in project.accepted.finding}
    path = result or LATEST_RESULT
    if result or path.exists():
        stored |= _in_run(read_result(path))
    return stored[full_id(given, stored, f"{path}, with {project.accepted_path},")]


def _in_run(run: Run) -> dict[str, Replayable]:
    device = run.tools.get("device", "cpu")
    return {change.id: stored_change(change, run) for change in run.changes} | {
        each.id: replace(stored_finding(each, each.allowed_causes), device=device)
        for each in run.findings
    }


def full_id(given: str, known: Collection[str], place: str) -> str:
    if given in known:
        return given
    names = sorted({each for each in known if given and each.startswith(given)})
    if not names:
        raise UsageError(f"{place} has no finding or change {given!r}. {suggestion(given, known)}")
    if len(names) > 1:
        raise UsageError(f"{given!r} is the start of {len(names)} ids: {', '.join(names[:8])}.")
    return names[0]

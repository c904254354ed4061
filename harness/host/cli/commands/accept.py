"""`rlparity accept`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rlparity.host.acceptance import accepted_file
from rlparity.host.acceptance.rules import pin_change, pin_finding
from rlparity.host.cli import options
from rlparity.host.errors import UsageError
from rlparity.host.progress import announce
from rlparity.host.project.project import load_project
from rlparity.host.runs.replaying import full_id
from rlparity.host.runs.results import LATEST_RESULT, read_result
from rlparity.host.upstreams.cache_folder import lock_of
from rlparity.model.findings import Change, Finding
from rlparity.model.run import Run

Item = Finding | Change


def accept(
    ids: Annotated[
        list[str] | None,
        Argument(metavar="[ID]...", help="Of a cause, finding or change; or its start."),
    ] = None,
    reason: Annotated[str, Option("--reason", metavar="TEXT", help="Why it is accepted.")] = "",
    everything: Annotated[bool, Option("--all", help="Everything that fails the run.")] = False,
    keyword: Annotated[
        str | None,
        Option("-k", metavar="TEXT", help="As --all, in targets whose id contains this."),
    ] = None,
    prune: Annotated[bool, Option("--prune", help="Remove the stale acceptances.")] = False,
    renew: Annotated[
        bool, Option("--renew", help="Pin anew the acceptances that guard less than they could.")
    ] = False,
    result: Annotated[
        Path, Option("--from", metavar="FILE", help="The result of `check` or `upgrade`.")
    ] = LATEST_RESULT,
    config: options.ConfigFile = None,
) -> None:
    """Record causes, findings or changes with a reason. They stay in the report, and pass."""
    accepting = bool(ids) or everything or keyword is not None
    if not (accepting or prune or renew):
        raise UsageError("Name what to accept: ids, -k TEXT or --all.")
    if accepting and not reason.strip():
        raise UsageError("Say why, with --reason TEXT.")
    if accepted_file.NOT_UNICODE.search(reason):
        raise UsageError("--reason is not UTF-8 text.")
    path = load_project(config).accepted_path
    run = read_result(result)
    chosen = [item for given in ids or [] for item in _named(given, run, result)]
    if everything or keyword is not None:
        chosen += _failing(run, keyword)
    with lock_of(Path("accepted", "file")):
        before = accepted_file.read_accepted(path)
        after = _updated(before, run, chosen, reason.strip(), run.stale if prune else [])
        after = _renewed(after, run) if renew else after
        if changed := (after.finding, after.change) != (before.finding, before.change):
            accepted_file.write_accepted(path, after)
    for item_id in dict.fromkeys(item.id for item in chosen):
        announce(f"Accepted {item_id}")
    for item_id in sorted(_ids(before) - _ids(after)):
        announce(f"Removed {item_id}")
    announce(f"{path} holds {len(_ids(after))} in all." if changed else "Nothing to do.")


def _renewed(accepted: accepted_file.Accepted, run: Run) -> accepted_file.Accepted:
    """With their reasons, and only those that held in this run."""
    entries = {each.id: each for each in accepted.finding}
    for finding in (f for f in run.findings if f.accepted and (f.guards_less or f.accepted_as)):
        if entry := entries.pop(finding.accepted_as or finding.id, None):
            entries[finding.id] = pin_finding(finding, entry.reason, entry)
            announce(f"Renewed {finding.id}")
    return accepted.model_copy(update={"finding": list(entries.values())})


def _ids(accepted: accepted_file.Accepted) -> set[str]:
    return {each.id for each in accepted.finding} | {each.id for each in accepted.change}


def _named(given: str, run: Run, result: Path) -> list[Item]:
    items: list[Item] = [*run.changes] if run.command == "upgrade" else [*run.findings]
    by_id = {item.id: [item] for item in reversed(items)}
    by_id |= {
        cause.id: [by_id[id][0] for id in cause.findings if id in by_id] for cause in run.causes
    }
    return by_id[full_id(given, by_id, str(result))]


def _failing(run: Run, keyword: str | None) -> Sequence[Item]:
    failing: Sequence[Item]
    failing = run.failing_changes() if run.command == "upgrade" else run.failing_findings()
    chosen = [item for item in failing if (keyword or "").lower() in item.target]
    if keyword and not chosen:
        raise UsageError(f"Nothing fails the run in a target whose id contains {keyword!r}.")
    return chosen


def _updated(
    accepted: accepted_file.Accepted, run: Run, chosen: list[Item], reason: str, stale: list[str]
) -> accepted_file.Accepted:
    findings = {each.id: each for each in accepted.finding if each.id not in stale}
    changes = {
        (each.id, each.old, each.new): each for each in accepted.change if each.id not in stale
    }
    for item in chosen:
        if isinstance(item, Finding):
            findings[item.id] = pin_finding(item, reason, findings.get(item.id))
        else:
            entry = pin_change(item, reason, run)
            changes[entry.id, entry.old, entry.new] = entry
    return accepted_file.Accepted(
        format=accepted_file.FORMAT, finding=list(findings.values()), change=list(changes.values())
    )

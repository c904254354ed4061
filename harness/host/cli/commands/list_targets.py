"""`rlparity list`."""

from rich.console import Console
from rich.text import Text
from typer import Exit

from rlparity.host.cli import options
from rlparity.host.errors import UsageError
from rlparity.host.progress import announce
from rlparity.host.runs.selection import Selection
from rlparity.host.upstreams.environments import Environment
from rlparity.host.workers.pool import Pool, default_jobs
from rlparity.model.requests import Listing
from rlparity.model.targets import TargetInfo


def list_targets(
    subjects: options.Subjects = None,
    keyword: options.Keyword = None,
    source: options.Sources = None,
    installed: options.Installed = False,
    config: options.ConfigFile = None,
) -> None:
    """List targets with their claims and reach, and what an upstream has that no target runs."""
    project = options.open_project(config, source)
    wanted = project.subjects(subjects, pinned=not installed)
    environments, unavailable = project.environments(wanted, installed)
    selection = Selection(keyword)
    shown: dict[str, list[TargetInfo]] = {}

    def select(environment: Environment, listing: Listing) -> list[TargetInfo]:
        shown[environment.label] = selection(environment, listing)
        return []

    pool = Pool[None](select=select, work=lambda *_: None, jobs=default_jobs())
    visits = pool.run(environments)
    if pool.interrupted:
        raise KeyboardInterrupt
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    missing = [f"{each.name} {each.version}: {each.reason}" for each in unavailable]
    for visit in visits:
        label = visit.environment.label
        if isinstance(visit.failure, UsageError):
            raise visit.failure
        if visit.listing is None:
            missing.append(f"{label}: {visit.failure}")
        elif shown[label]:
            console.print(Text(f"{label}: {len(shown[label])} targets", style="bold"))
            for target in shown[label]:
                _print_target(console, target)
            if keyword is None:
                _print_coverage(console, visit.listing)
            console.print()
    for each in missing:
        announce(f"Not listed: {each}")
    if not missing and not selection.matched:
        raise selection.nothing_selected()
    broken = any(target.broken for targets in shown.values() for target in targets)
    raise Exit(3 if missing or broken else 0)


def _print_target(console: Console, target: TargetInfo) -> None:
    console.print(
        Text.assemble("  ", (target.id, "cyan"), f"  ({target.reach})  {target.description}")
    )
    if target.broken:
        console.print(Text(f"      error: {target.broken}", style="red"))
    for claim in target.claims:
        metric = " (logged metric)" if claim.metric else ""
        origin = "" if claim.independent else " (partly taken from the upstream)"
        console.print(f"      {claim.output}{metric}: {claim.reference or 'laws only'}{origin}")


def _print_coverage(console: Console, listing: Listing) -> None:
    if not listing.coverage:
        return
    levels = [entry.level for entry in listing.coverage]
    console.print(
        f"  Of {len(levels)} registered: {levels.count('reference')} with a reference, "
        f"{levels.count('laws')} with laws only, {levels.count('none')} not covered."
    )
    for entry in (*listing.coverage, *listing.settings):
        if entry.level == "none":
            console.print(f"      {entry.name}: {entry.reason or 'no target runs it'}")

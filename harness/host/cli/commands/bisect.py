"""`rlparity bisect`."""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Exit, Option

from rlparity.host.cli import options
from rlparity.host.cli.commands.upgrade import Name
from rlparity.host.errors import UsageError
from rlparity.host.progress import say
from rlparity.host.runs.bisecting import Bisection
from rlparity.host.runs.replaying import Replayable, find_stored, stored_change
from rlparity.host.runs.selection import Selection
from rlparity.host.runs.upgrading import Upgrade
from rlparity.host.upstreams.environments import Environment, resolve
from rlparity.host.upstreams.history import history
from rlparity.host.upstreams.spec import find_upstream
from rlparity.host.workers.pool import default_jobs
from rlparity.model.requests import Plan
from rlparity.model.run import Run

Version = Annotated[
    str, Argument(help="A release, `latest`, a git ref or a checkout.", show_default=False)
]
Ids = Annotated[
    list[str] | None,
    Option("--id", metavar="ID", help="A stored finding or change. Default: every change."),
]


def bisect(
    name: Name,
    old: Version,
    new: Version,
    ids: Ids = None,
    result: options.From = None,
    keyword: options.Keyword = None,
    no_steps: options.NoSteps = False,
    seed: options.FixedSeed = 0,
    cases: options.Cases = None,
    jobs: options.Jobs = None,
    source: options.Sources = None,
    device: options.Device = None,
    config: options.ConfigFile = None,
    timeout: options.Timeout = None,
) -> None:
    """Name the first release, or commit, at which a finding or a change appears."""
    from rlparity.host.runs.drawing import draw_recipes

    if ids and keyword is not None:
        raise UsageError("Give either --id or -k.")
    if (result or device) and not ids:
        raise UsageError(f"{'--from' if result else '--device'} needs --id.")
    where = options.parse_device(device)
    spec, project = find_upstream(name), options.open_project(config, source)
    folder = project.sources.get(spec.name)
    items = [find_stored(each, result, project) for each in ids or []]
    if other := next((each for each in items if not each.target.startswith(f"{spec.name}/")), None):
        raise UsageError(f"{other.id} is about {other.target}, which is no target of {spec.name}.")

    def resolved(version: str) -> Environment:
        return replace(project.with_plugins(resolve(spec, version, folder)), device=where)

    before, after = resolved(old), resolved(new)
    first, last = before.release.version, after.release.version
    ends, span = {first: before, last: after}, history(spec, first, last, folder)
    cases = options.DEFAULT_CASES if cases is None else cases
    limit, complete = options.time_limit(timeout, cases), True
    if not items:
        plan = Plan(seed=seed, recipes=draw_recipes(seed, cases), illustrate=False)
        selection = Selection(keyword, steps=not no_steps)
        upgrade = Upgrade(before, after, project, plan, selection, jobs or default_jobs(), limit)
        run = upgrade.run(Run(complete=False, command="upgrade", seed=seed))
        items, complete = _changes(run), run.complete
    bisection = Bisection(
        first, last, span, lambda version: ends.get(version) or resolved(version), items, limit
    )
    turns = []
    for item in items:
        turns.append(bisection.turn(item))
        say(f"{item.target}  {item.output or ''}".strip() + f"  ({item.id})", "bold")
        for line in turns[-1].lines:
            say(f"  {line}")
    if not complete or not all(turn.exact for turn in turns):
        raise Exit(3)
    raise Exit(0 if any(turn.found for turn in turns) else 2)


def _changes(run: Run) -> list[Replayable]:
    """Those in targets and their losses. What could not be compared is said."""
    failures = [f"{u.name} {u.version}: {u.reason}" for u in run.upstreams if u.reason]
    failures += [f"{each.target}: {each.reason}" for each in run.results]
    for failure in (*failures, *run.problems):
        say(f"not compared  {failure}", "bold yellow")
    changes = [c for c in run.changes if not c.metric and (c.witness or not c.output)]
    if run.complete and not changes:
        say("Nothing changes between these versions in the targets compared.")
    return [stored_change(change, run) for change in changes]

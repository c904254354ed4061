"""`rlparity upgrade`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from rlparity.host.cli import options
from rlparity.host.cli.finish import finish, prepare_outputs
from rlparity.host.errors import UsageError
from rlparity.host.progress import announce
from rlparity.host.project.project import Project
from rlparity.host.runs.results import now
from rlparity.host.runs.selection import Selection
from rlparity.host.runs.upgrading import Upgrade
from rlparity.host.upstreams.spec import UpstreamSpec, find_upstream
from rlparity.host.upstreams.subjects import NamedUpstream, at_version
from rlparity.host.workers.pool import default_jobs
from rlparity.model.requests import Plan
from rlparity.model.run import Run

Name = Annotated[str, Argument(metavar="NAME", help="The upstream.", show_default=False)]
Versions = Annotated[
    list[str],
    Argument(
        metavar="[OLD] NEW",
        help="A release, `latest`, a git ref, git+URL@REF or a checkout. "
        "OLD defaults to the project's pin.",
        show_default=False,
    ),
]


def upgrade(
    name: Name,
    versions: Versions,
    keyword: options.Keyword = None,
    no_steps: options.NoSteps = False,
    seed: options.Seed = None,
    cases: options.Cases = None,
    jobs: options.Jobs = None,
    out: options.Out = options.DEFAULT_OUT,
    json: options.Json = None,
    source: options.Sources = None,
    plugin: options.Plugins = None,
    batch: options.Batches = None,
    config: options.ConfigFile = None,
    timeout: options.Timeout = None,
    fail_on: options.FailOn = None,
    exit_zero: options.ExitZero = False,
    full: options.Full = False,
) -> None:
    """Show what another version of an upstream does to losses and gradients."""
    from rlparity.host.batches.staging import staged
    from rlparity.host.runs.drawing import draw_recipes, fresh_seed

    if len(versions) > 2:
        raise UsageError("upgrade takes NAME [OLD] NEW: at most two versions.")
    began, spec = time.monotonic(), find_upstream(name)
    project = options.open_project(config, source, plugin)
    old, new = _sides(spec, versions, project)
    logs = prepare_outputs(out, json)
    seed = fresh_seed() if seed is None else seed
    cases, level = options.DEFAULT_CASES if cases is None else cases, fail_on or options.Level.wrong
    run = Run(complete=False, command="upgrade", seed=seed, started=now(), fail_on=level.literal)
    with staged(batch or []) as saved:
        before, old_missing = project.environments([old])
        after, new_missing = project.environments([new])
        if missing := old_missing + new_missing:
            run = replace(run, upstreams=missing)
        else:
            announce(f"Seed {seed}")
            run = Upgrade(
                old=before[0],
                new=after[0],
                project=project,
                plan=Plan(seed=seed, recipes=draw_recipes(seed, cases), batches=saved.folders),
                selection=Selection(keyword, steps=not no_steps),
                jobs=jobs or default_jobs(),
                timeout=options.time_limit(timeout, cases, saved.slots),
                logs=logs,
            ).run(replace(run, batches=saved.profiles))
    seconds = round(time.monotonic() - began, 1)
    raise Exit(finish(replace(run, seconds=seconds), out, json, exit_zero, full))


def _sides(spec: UpstreamSpec, versions: list[str], project: Project) -> list[NamedUpstream]:
    sides = [project.with_fork(at_version(spec, each)) for each in versions]
    if len(sides) == 2:
        return sides
    (new,), old = sides, project.pinned(spec)
    # Inside a checkout, the checkout is the pin. Compared with itself, it would always pass.
    if old and Path(old.version or "") == Path(new.version or "").expanduser().resolve():
        old = NamedUpstream(
            spec, spec.pin, origin="the built-in pin: the project's is the new side"
        )
    old = old or NamedUpstream(spec, spec.pin, origin="the built-in pin: this project pins none")
    return [old, replace(new, fork=new.fork or old.fork)]

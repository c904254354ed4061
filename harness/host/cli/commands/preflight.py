"""`rlparity preflight`."""

import time
from dataclasses import replace
from typing import Annotated

from typer import Argument, Context, Exit, Option

from rlparity.host.cli import options
from rlparity.host.cli.finish import finish, prepare_outputs
from rlparity.host.cli.own_run import AFTER_THE_DASHES, profiles_of
from rlparity.host.errors import UsageError
from rlparity.host.project.project import Project
from rlparity.host.runs.checking import Checking
from rlparity.host.runs.results import now
from rlparity.host.runs.selection import Selection
from rlparity.host.runs.upgrading import Upgrade
from rlparity.host.upstreams.interpreters import find_interpreter
from rlparity.host.upstreams.spec import find_upstream
from rlparity.host.upstreams.subjects import NamedUpstream, at_version, parse_subject
from rlparity.host.workers.pool import default_jobs
from rlparity.model.requests import Plan
from rlparity.model.run import Run

Words = Annotated[
    list[str] | None,
    Argument(
        metavar="[FILE [ARG]... | -- COMMAND]",
        help="A launch script, a config file or a command. Default: the profiles of rlparity.toml.",
        show_default=False,
    ),
]
Framework = Annotated[
    str | None,
    Option("--upstream", metavar="NAME[==VERSION]", help="Default: what the run and the pins say."),
]
Against = Annotated[
    str | None,
    Option("--against", metavar="VERSION", help="Say what an upgrade to it does to this run."),
]


def preflight(
    context: Context,
    words: Words = None,
    upstream: Framework = None,
    against: Against = None,
    seed: options.Seed = None,
    cases: options.Cases = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    out: options.Out = options.DEFAULT_OUT,
    json: options.Json = None,
    config: options.ConfigFile = None,
    source: options.Sources = None,
    plugin: options.Plugins = None,
    python: options.Python = None,
    fail_on: options.FailOn = None,
    exit_zero: options.ExitZero = False,
    full: options.Full = False,
) -> None:
    """Say whether your own training run is affected, and what to change."""
    from rlparity.host.runs.drawing import draw_recipes, fresh_seed

    began = time.monotonic()
    project = options.open_project(config, source, plugin)
    wanted = _upstreams(project, words or [], context.meta.get(AFTER_THE_DASHES), upstream)
    if against is not None and wanted[1:]:
        raise UsageError("These runs use several frameworks. Choose one with --upstream NAME.")
    interpreter = None if python is None else find_interpreter(python)
    wanted = wanted if interpreter else [project.with_its_pin(each) for each in wanted]
    logs = prepare_outputs(out, json)
    seed = fresh_seed() if seed is None else seed
    cases = project.config.cases if cases is None else cases
    environments, missing = project.environments(wanted, interpreter is not None, interpreter)
    run = Run(
        complete=False,
        command="check" if against is None else "upgrade",
        seed=seed,
        started=now(),
        tools={"python": interpreter.version} if interpreter else {},
        fail_on=fail_on.literal if fail_on else project.config.fail_on,
    )
    plan, limit = (
        Plan(seed=seed, recipes=draw_recipes(seed, cases)),
        options.time_limit(timeout, cases),
    )
    jobs, selection = jobs or default_jobs(), Selection()
    if against is None:
        checking = Checking(
            project=project,
            plan=plan,
            selection=selection,
            jobs=jobs,
            timeout=limit,
            logs=logs,
            only_own_runs=True,
        )
        run = checking.run(environments, missing, run)
        if checking.refusal:
            raise checking.refusal
    else:
        new = project.with_fork(at_version(wanted[0].spec, against))
        after, new_missing = project.environments([replace(new, fork=new.fork or wanted[0].fork)])
        run = replace(run, upstreams=missing + new_missing)
        if not run.upstreams:
            sides = environments[0], after[0]
            run = Upgrade(*sides, project, plan, selection, jobs, limit, logs, True).run(run)
    seconds = round(time.monotonic() - began, 1)
    raise Exit(finish(replace(run, seconds=seconds), out, json, exit_zero, full))


def _upstreams(
    project: Project, words: list[str], command: list[str] | None, upstream: str | None
) -> list[NamedUpstream]:
    """Those whose runs are to be checked. The project's profiles become these runs."""
    named = None if upstream is None else parse_subject(upstream)
    if named is not None and not isinstance(named, NamedUpstream):
        raise UsageError(f"--upstream takes NAME[==VERSION], not {upstream!r}.")
    if words or command is not None:
        project.profiles = profiles_of(words, command, named.spec if named else None)
    names = [name for name in project.profiles if named is None or name == named.spec.name]
    if not names:
        raise UsageError(
            "Name a launch script or a config file, or give a command after `--`. With neither, "
            f"rlparity.toml needs a profile{f' of {named.spec.name}' if named else ''}; "
            "`rlparity init` finds the project's runs."
        )
    listed = {each.spec.name: each for each in project.named() if isinstance(each, NamedUpstream)}
    if named is not None and named.version:
        return [named]
    return [listed.get(name) or NamedUpstream(find_upstream(name)) for name in names]

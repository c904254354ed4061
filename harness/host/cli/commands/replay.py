"""`rlparity replay`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from rlparity.host.cli import options
from rlparity.host.cli.one_target import environment_of
from rlparity.host.errors import UsageError
from rlparity.host.progress import say
from rlparity.host.project.project import Project
from rlparity.host.runs.replaying import Replayable, find_stored
from rlparity.host.upstreams.environments import Environment, is_checkout
from rlparity.host.upstreams.history import ref_of
from rlparity.host.workers.process import DEFAULT_TIMEOUT, Worker
from rlparity.model.requests import ListTargets
from rlparity.model.targets import USER_VERSION

EXIT_CODES = {"holds": 0, "old": 0, "fails": 1, "new": 1, "neither": 1}


def replay(
    given: Annotated[str, Argument(metavar="ID", help="An id, or enough of its start.")],
    version: Annotated[
        str | None,
        Argument(
            metavar="[VERSION | FILE.py]",
            help="A release, `latest`, a git ref or a checkout. Default: where it was found.",
        ),
    ] = None,
    result: options.From = None,
    source: options.Sources = None,
    plugin: options.Plugins = None,
    installed: options.Installed = False,
    device: options.Device = None,
    config: options.ConfigFile = None,
    timeout: options.TimeLimit = DEFAULT_TIMEOUT,
) -> None:
    """Run the stored witness of a finding or a change again, on any version."""
    project = options.open_project(config, source, plugin)
    stored = find_stored(given, result, project)
    if stored.witness is None:
        raise UsageError(f"{stored.id} has no witness: it is no change in the numbers.")
    where = options.parse_device(device)
    environment = replace(_environment(stored, version, project, installed), device=where)
    with Worker(environment, timeout) as worker:
        outcome = stored.outcome(worker, worker.ask(ListTargets()))
    say(f"{stored.target}  {stored.output}  ({environment.label})", "bold")
    say(outcome.summary)
    raise Exit(EXIT_CODES.get(outcome.state or "", 3))


def _environment(
    stored: Replayable, version: str | None, project: Project, installed: bool
) -> Environment:
    name = stored.target.partition("/")[0]
    if stored.version == USER_VERSION:
        return environment_of(_users_file(name, version, project), project)
    folder = project.sources.get(name)
    if version is None and not installed:
        # A checkout given now is what is asked about; the project's own is where it was found.
        as_it_stands = name in project.given_sources or "+local" in stored.version
        if not (as_it_stands and folder and is_checkout(folder)):
            version = ref_of(stored.version)
            if version is None:
                raise UsageError(f"{stored.id} was found in a checkout. Name it, or a version.")
    return environment_of(f"{name}=={version}" if version else name, project, installed)


def _users_file(stem: str, given: str | None, project: Project) -> str:
    if given is None:
        files = [each for each in project.named() if isinstance(each, Path)]
        files += Path().glob("*.py")
        given = next((str(each) for each in files if each.stem.lower() == stem), "")
    if Path(given).stem.lower() != stem or not given.endswith(".py"):
        raise UsageError(f"It was found in a file {stem}.py. Give that file's path after the id.")
    return given

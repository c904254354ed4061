"""A single target, as named on the command line."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rlparity.host.errors import Unavailable, UsageError, suggestion
from rlparity.host.project.project import Project
from rlparity.host.upstreams.environments import Environment
from rlparity.host.workers.process import Worker
from rlparity.model.requests import FileSource, ListTargets
from rlparity.model.targets import TargetInfo, Upstream
from rlparity.model.witness import Setting, Settings


@contextmanager
def open_target(
    name: str, project: Project, installed: bool, timeout: float, *, unmarked: bool = False
) -> Iterator[tuple[Worker, TargetInfo]]:
    """With `unmarked`, FILE.py::FUNCTION may name a function that is not marked as a target."""
    subject, wanted = _parse(name)
    environment = environment_of(subject, project, installed)
    if unmarked and wanted and isinstance(environment.source, FileSource):
        source = replace(environment.source, function=name.partition("::")[2])
        environment = replace(environment, source=source)
    with Worker(environment, timeout) as worker:
        targets = {each.id: each for each in worker.ask(ListTargets()).targets}
        if wanted is None and len(targets) > 1:
            functions = ", ".join(each.partition("/")[2] for each in targets)
            raise UsageError(f"{subject} has several targets; add ::FUNCTION, one of {functions}.")
        info = targets.get(wanted or next(iter(targets)))
        if info is None:
            hint = suggestion(wanted or "", targets)
            raise UsageError(f"{worker.environment.label} has no target {wanted}. {hint}".strip())
        if info.broken:
            raise Unavailable(f"{info.id}: {info.broken}")
        yield worker, info


def environment_of(subject: str, project: Project, installed: bool = False) -> Environment:
    found = project.locate(subject, installed)
    if isinstance(found, Upstream):
        raise Unavailable(found.reason)
    return found


def _parse(name: str) -> tuple[str, str | None]:
    """The upstream or file, and the target's id."""
    path, _, function = name.partition("::")
    if path.endswith(".py"):
        return path, f"{Path(path).stem}/{function}".lower() if function else None
    target_id, separator, version = name.partition("==")
    if "/" not in target_id:
        raise UsageError(
            f"{name!r} is not a target's id or a .py file; `rlparity list` has the ids."
        )
    return f"{target_id.partition('/')[0]}{separator}{version}", target_id.lower()


def parse_settings(assignments: Sequence[str] | None, info: TargetInfo) -> Settings:
    settings = {}
    for each in assignments or []:
        name, separator, text = each.partition("=")
        if not separator:
            raise UsageError(f"--set takes NAME=VALUE, not {each!r}.")
        if name not in info.defaults:
            hint = suggestion(name, info.defaults) if info.defaults else "It has none."
            raise UsageError(f"{info.id} has no setting {name!r}. {hint}".strip())
        settings[name] = _scalar(text)
    return settings


def _scalar(text: str) -> Setting:
    try:
        value = json.loads(text.lower())
    except ValueError:
        return text
    return value if isinstance(value, bool | int | float | None) else text.strip('"')

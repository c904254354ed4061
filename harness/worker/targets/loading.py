"""Loading the targets of one source: an upstream's adapter, or a user's file."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from rlparity.api import DECLARED, TARGET_ATTRIBUTE, Catalogue, Target, calling, settled, target
from rlparity.binding import Binding
from rlparity.model.requests import (
    AskWorker,
    FileSource,
    Release,
    Source,
    UpstreamSource,
    WorkerReply,
)
from rlparity.steps.own import own_step
from rlparity.worker.targets.subject import Subject


class SuiteError(Exception):
    """The user's file cannot be checked. The message is ready to print."""


@dataclass
class Suite:
    source: Source
    catalogue: Catalogue
    ask_host: Callable[[AskWorker], WorkerReply] = lambda _: "no upstream can be run from here"
    bound: dict[str, Subject] = field(default_factory=dict)
    """The subjects whose `equal_to` claims have been put to their upstreams."""
    _built: dict[str, Subject] = field(default_factory=dict)

    @property
    def release(self) -> Release:
        assert isinstance(self.source, UpstreamSource)
        return self.source.release

    def subject(self, target_id: str) -> Subject:
        """As it was declared. Raises whatever its builder raises."""
        if target_id not in self._built:
            target = self.catalogue.targets[target_id]()
            neighbours = partial(self._functions_beside, target_id)
            self._built[target_id] = Subject(target_id, target, self.source, neighbours=neighbours)
        return self._built[target_id]

    def _functions_beside(self, target_id: str) -> list[Subject]:
        found = []
        for other in (each for each in self.catalogue.targets if each != target_id):
            with suppress(Exception):  # Its own check says why it cannot be built.
                found.append(self.subject(other))
        return [each for each in found if not (each.target.trainer or each.target.slow)]


def load_suite(source: Source) -> Suite:
    if isinstance(source, FileSource):
        path = Path(source.path)
        targets = _one_function(path, source.function) if source.function else _user_targets(path)
        return Suite(source, Catalogue(targets=targets))
    plugins = tuple(import_plugin(plugin).__name__ for plugin in source.plugins)
    release = replace(source.release, plugins=plugins)
    catalogue = importlib.import_module(source.adapter).catalogue(release)
    if not isinstance(catalogue, Catalogue):
        kind = type(catalogue).__name__
        raise TypeError(f"{source.adapter}.catalogue returns a {kind}, not a Catalogue")
    for target_id in catalogue.targets:
        if target_id != target_id.lower() or not target_id.startswith(f"{release.name}/"):
            raise ValueError(f"{target_id} must be lower case and start with {release.name}/")
    return Suite(replace(source, release=release), catalogue)


def import_plugin(plugin: str) -> ModuleType:
    if plugin.endswith(".py"):
        return import_file(Path(plugin))
    sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(plugin)
    except (Exception, SystemExit) as error:
        raise SuiteError(f"{plugin} does not import: {type(error).__name__}: {error}") from error


def import_file(path: Path) -> ModuleType:
    """Import a user's file so that its neighbours import as they do under `python FILE`."""
    if not path.is_file():
        raise SuiteError(f"{path} does not exist")
    path = path.resolve()
    name = path.stem if path.stem not in sys.modules else f"_rlparity_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise SuiteError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    sys.path.append(str(Path.cwd()))  # A test file imports its project, which may not be installed.
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        place = f" (line {lines[-1]})" if lines else ""
        message = f"{path.name} does not import{place}: {type(error).__name__}: {error}"
        raise SuiteError(message) from error
    return module


def _one_function(path: Path, name: str) -> Mapping[str, Callable[[], Target]]:
    function = getattr(import_file(path), name, None)
    if not callable(function):
        raise SuiteError(f"{path.name} has no function {name}")
    if declared_target(function) is None:
        try:
            target()(function)
        except TypeError as error:
            raise SuiteError(f"{path.name}: {error}") from None
    return {f"{path.stem}/{name}".lower(): partial(marked_target, function)}


def _user_targets(path: Path) -> Mapping[str, Callable[[], Target]]:
    first = len(DECLARED)
    module = import_file(path)
    named: list[tuple[str, Any]] = []
    held = {k: v for k, v in vars(module).items() if callable(v) and declared_target(v)}
    # Of several names for one function, its own is preferred.
    for name, value in held.items():
        own_name = getattr(value, "__name__", name)
        is_alias = own_name != name and held.get(own_name) is value
        if not is_alias and all(value is not other for _, other in named):
            named.append((name, value))
    # One that no name holds, not even through a wrapper, goes by its own.
    marks = [getattr(function, TARGET_ATTRIBUTE) for _, function in named]
    named += [
        (function.__name__, function)
        for function in DECLARED[first:]
        if getattr(function, "__module__", None) == module.__name__
        and all(getattr(function, TARGET_ATTRIBUTE) is not mark for mark in marks)
    ]
    targets: dict[str, Callable[[], Target]] = {}
    for name, function in named:
        target_id = f"{path.stem}/{name}".lower()
        if target_id in targets:
            raise SuiteError(f"{path.name} has two targets with the id {target_id}")
        targets[target_id] = partial(marked_target, function)
    if not targets:
        raise SuiteError(
            f"{path.name} has no target: mark a function with @rlparity.target(...) or .step(...)"
        )
    return targets


def declared_target(value: Any) -> Target | None:
    declared = getattr(value, "__dict__", {}).get(TARGET_ATTRIBUTE)
    return marked_target(value) if isinstance(declared, Target) else None


def marked_target(function: Callable[..., Any]) -> Target:
    """A decorator above the mark copies it to its wrapper, and the wrapper is what users call."""
    declared: Target = getattr(function, TARGET_ATTRIBUTE)
    if declared.location is function:
        return settled(declared)
    if declared.trainer is not None:
        trainer = replace(declared.trainer, step=partial(own_step, function))
        return replace(declared, trainer=trainer, location=function)
    names = declared.run.fields if isinstance(declared.run, Binding) else None
    try:
        call = calling(function, declared.run is None, declared.family, names or {})
    except TypeError:  # The wrapper takes something else than the function does.
        call = calling(function, declared.run is None, declared.family, {})
    return settled(replace(declared, **call))

"""The part of a script that reaches the target: the adapter's driver, or the user's function."""

import importlib.resources
import json
import math
import sys
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from rlparity.binding import Binding
from rlparity.model.requests import WITHOUT_TF32, FileSource, UpstreamSource
from rlparity.worker.scripts.excerpt import Import, is_ours
from rlparity.worker.scripts.paths import FINDER, found
from rlparity.worker.scripts.source import NotCopyable, copy_source
from rlparity.worker.targets.subject import Subject

_OWN_NAMES = (
    *("settings", "first", "second", "earlier", "batch", "batch_of", "gradients_of", "step"),
    *(
        "FOLDERS",
        "found",
        "outputs",
        "value",
        "value_2",
        "gradient",
        "gradient_2",
        "gradients",
        "expected",
        "name",
        "error",
    ),
)
_NEEDED = (Import("torch"), Import("types", "SimpleNamespace"))
_PRELUDE = "from types import SimpleNamespace\n\nimport torch"


@dataclass(frozen=True)
class Driver:
    source: str
    routes: list[tuple[str, str]]
    """For the target and then for its twin: the text before and after the batch in a call."""
    needs: str

    def call(self, batch: str, twin: bool = False) -> str:
        before, after = self.routes[twin]
        return f"{before}{batch}{after}"


def literal(value: Any) -> str:
    if isinstance(value, str):
        # Escaped unless it is plainly safe between double quotes.
        return json.dumps(value) if value.isascii() and value.isprintable() else ascii(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or type(value) in (bool, int, float):
        return repr(value)
    if type(value) is dict:
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if type(value) is list:
        return f"[{', '.join(map(literal, value))}]"
    if type(value) is tuple:
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    raise NotCopyable(f"a {type(value).__name__} has no literal")


def driver_for(subject: Subject, twin: str | None, device: str) -> Driver:
    source, target = subject.source, subject.target
    if isinstance(source, FileSource):
        return _users_function(subject, Path(source.path).resolve(), device)
    twins = {each.name: each.run for each in target.twins}
    functions = (target.run or target.run_step, *([twins[twin]] if twin else []))
    needs = (
        f"torch and {source.release.name} {source.release.version}, with what its trainer imports"
    )
    if not is_ours(source.adapter):
        needs += f", and its adapter {source.adapter}"
    try:
        text, routes = _copied(functions)
    except NotCopyable as reason:
        text, routes = _through_adapter(subject, source, twin)
        needs += f", and rlparity ({reason})"
    return Driver(surrounded(text, source, device), routes, needs)


@lru_cache(maxsize=8)
def _copied(functions: tuple[Any, ...]) -> tuple[str, list[tuple[str, str]]]:
    objects = [each for function in functions for each in _callables(function)]
    copy = copy_source(objects, _NEEDED, _OWN_NAMES)
    names = dict(zip(map(id, objects), copy.names, strict=True))

    def text(value: Any) -> str:
        if isinstance(value, partial):
            listed = [text(value.func), *map(text, value.args), *keywords(value)]
            return f"{names[id(partial)]}({', '.join(listed)})"
        return names[id(value)] if callable(value) else literal(value)

    def keywords(function: partial[Any]) -> list[str]:
        return [f"{name}={text(value)}" for name, value in function.keywords.items()]

    routes = []
    for function in functions:
        bound = function if isinstance(function, partial) else partial(function)
        before = "".join(f"{text(argument)}, " for argument in bound.args)
        routes.append(
            (f"{text(bound.func)}({before}", ", ".join([", settings", *keywords(bound)]) + ")")
        )
    return ("\n".join(copy.imports) + "\n\n\n" + copy.definitions).rstrip(), routes


def _callables(value: Any, nested: bool = False) -> Iterator[Callable[..., Any]]:
    if isinstance(value, partial):
        if nested:
            yield partial
        for part in (value.func, *value.args, *value.keywords.values()):
            yield from _callables(part, nested=True)
    elif callable(value):
        yield value


def surrounded(text: str, source: UpstreamSource, device: str = "cpu") -> str:
    """With what the worker had around the upstream: its environment and the user's plugins."""
    description = importlib.resources.files(source.adapter) / "upstream.toml"
    tables = tomllib.loads(description.read_text("utf-8")) if description.is_file() else {}
    on_the_device = {} if device == "cpu" else WITHOUT_TF32 | tables.get("on_a_gpu", {})
    lines = _setting(tables.get("environment", {}) | on_the_device)
    for plugin in source.plugins:
        path = Path(plugin).resolve()
        folder, module = (
            (path.parent, path.stem) if plugin.endswith(".py") else (Path.cwd(), plugin)
        )
        lines += [f"sys.path.append({found(folder)})", f"__import__({literal(module)})"]
    modules = sorted({line.partition(".")[0] for line in lines} & {"os", "sys"})
    finder = FINDER if source.plugins else ""
    return "\n".join([*(f"import {each}" for each in modules), finder, *lines, "", text]).lstrip(
        "\n"
    )


def _setting(variables: dict[str, str]) -> list[str]:
    return [f"os.environ.setdefault({literal(k)}, {literal(v)})" for k, v in variables.items()]


def _through_adapter(
    subject: Subject, source: UpstreamSource, twin: str | None
) -> tuple[str, list[tuple[str, str]]]:
    text = (
        f"{_PRELUDE}\nfrom {source.adapter} import catalogue\nfrom rlparity.api import Release\n\n"
        f"target = catalogue({source.release!r}).targets[{literal(subject.id)}]()"
    )
    routes = ["target.run(" if subject.target.run else "target.run_step("]
    routes += [
        f"target.twins[{i}].run(" for i, t in enumerate(subject.target.twins) if t.name == twin
    ]
    return text, [(each, ", settings)") for each in routes]


def _users_function(subject: Subject, path: Path, device: str) -> Driver:
    function = subject.target.location
    loaded = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    own = [held for held in loaded if held.get("__file__") == str(path)]
    names = [name for held in own for name, value in held.items() if value is function]
    loading = f"runpy.run_path({found(path)})"
    if names:
        loading = f"function = {loading}[{literal(names[0])}]"
    else:
        name = literal(getattr(function, "__name__", ""))
        loading += "\nfrom rlparity.api import DECLARED\n\n"
        loading += f"function = next(each for each in DECLARED if each.__name__ == {name})"
    run, given, passed = subject.target.run, "step", "step[0]"
    if run is not None:
        given, passed = (
            "batch",
            run.arguments_text("batch") if isinstance(run, Binding) else "batch",
        )
    text = f"""import runpy
import sys
{_PRELUDE}
{FINDER}
sys.path.insert(0, {found(path.parent)})
sys.path.append({found(".")})
{loading}


def run({given}):
    result = function({passed})
    result = result[0] if isinstance(result, tuple) else result
    return {{{literal(subject.main_output)}: result}} if torch.is_tensor(result) else result"""
    if device != "cpu":
        text = "\n".join(["import os", "", *_setting(WITHOUT_TF32), "", text])
    return Driver(text, [("run(", ")")], f"torch and {path.name}")

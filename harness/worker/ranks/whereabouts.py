"""Where another process finds a user's step, which pickle could not name."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from rlparity.api import DECLARED
from rlparity.worker.targets.loading import SuiteError, import_file


class Whereabouts(NamedTuple):
    file: str
    package: str
    """Empty unless the file was imported as part of one, as pytest may import a test."""
    name: str


@cache
def whereabouts(function: Callable[..., Any], path: str) -> Whereabouts:
    """The file that was checked comes first: a name in it may hold a wrapper of the step."""
    file, loaded = str(Path(path).resolve()), list(sys.modules.values())
    checked = [each for each in loaded if getattr(each, "__dict__", {}).get("__file__") == file]
    home = sys.modules.get(function.__module__)
    for module in [*checked, *([home] if home else [])]:
        for name, value in vars(module).items():
            if value is function:
                return _in(module, name)
    if home is None or "<locals>" in function.__qualname__:
        raise SuiteError(
            f"the step {function.__name__} runs in other processes, so it must be defined at the "
            "top level of a file"
        )
    return _in(home, function.__qualname__)


def _in(module: ModuleType, name: str) -> Whereabouts:
    file = Path(str(module.__file__))
    is_packaged = file.with_name("__init__.py").exists()
    return Whereabouts(str(file), (module.__package__ or "") if is_packaged else "", name)


@cache
def module_at(file: str, package: str) -> ModuleType:
    if not package:
        return import_file(Path(file))
    sys.path.append(str(Path(file).parents[package.count(".") + 1]))
    return import_module(f"{package}.{Path(file).stem}")


def function_at(place: Whereabouts) -> Callable[..., Any]:
    held: Callable[..., Any] | None = vars(module_at(place.file, place.package)).get(place.name)
    return held or next(each for each in DECLARED if each.__qualname__ == place.name)

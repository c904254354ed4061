"""Targets: each joins a driver, its claims and the settings to try."""

from importlib import import_module
from typing import Any

from rlparity.api import Target


def build(package: str, builder: str, *arguments: Any) -> Target:
    """Imported late, so that a module which no longer fits fails its own targets alone."""
    module, function = builder.split(".")
    target: Target = getattr(import_module(f"{package}.{module}"), function)(*arguments)
    return target

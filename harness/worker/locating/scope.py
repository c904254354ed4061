"""What an edit of one statement may refer to: its variables, and the reference's parameters."""

import ast
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from rlparity.families import Batch, Tensors
from rlparity.worker.locating.lines import is_a_mask
from rlparity.worker.locating.source import Statement
from rlparity.worker.locating.trace import Trace

MOST_ALIKE = 8


@dataclass(frozen=True)
class Scope:
    values: Mapping[str, Any]
    """Tensors and numbers, by the text that reads them."""
    functions: Mapping[str, int]
    """The number of parameters of each function in the module."""
    parameters: tuple[float, ...]
    """No other number may be put in, so that none is bent to fit."""

    @cached_property
    def masks(self) -> list[str]:
        """As booleans, the likeliest first."""
        found = {name: value for name, value in self.values.items() if is_a_mask(name, value)}
        names = sorted(found, key=lambda name: "mask" not in name)[:3]
        return [name + ".bool()" * (found[name].dtype != torch.bool) for name in names]

    @cached_property
    def numbers(self) -> list[str]:
        return [name for name, value in self.values.items() if type(value) is float]

    def alike(self, name: str) -> list[str]:
        """What could have been meant in its place, the most similar name first."""
        if name in self.functions:
            words = set(name.split("_"))
            others = [k for k, count in self.functions.items() if count == self.functions[name]]
            others = [each for each in others if words & set(each.split("_")) - {""}]
        elif name in self.values:
            others = [k for k, v in self.values.items() if _kind(v) == _kind(self.values[name])]
        else:
            return []
        others = [each for each in others if each != name]
        return sorted(others, key=lambda k: -SequenceMatcher(None, name, k).ratio())[:MOST_ALIKE]


def scope_of(
    statement: Statement, trace: Trace, fields: Tensors, parameters: tuple[float, ...]
) -> Scope:
    """`fields` are those of a batch that the formula reads."""
    names = {k: v for place in statement.places[::-1] for k, v in trace.names[place].items()}
    function = trace.functions.get(statement.code)
    module = function.__globals__ if function else {}
    used = {each.id for each in ast.walk(statement.expression) if isinstance(each, ast.Name)}
    values = {k: v for k, v in module.items() if _kind(v) == "number"} | names
    for name, value in names.items():
        if isinstance(value, Batch):
            values |= {f"{name}.{field}": tensor for field, tensor in fields.items()}
        elif name in used:
            values.update(_attributes(name, value, statement.text))
    functions = {k: v.__code__.co_argcount for k, v in module.items() if inspect.isfunction(v)}
    readable = {k: v for k, v in values.items() if _kind(v) and not k.startswith(".")}
    return Scope(readable, functions, parameters)


def _attributes(path: str, holder: object, text: str) -> Iterator[tuple[str, Any]]:
    if not (inspect.ismodule(holder) or isinstance(holder, Tensor)):
        for name, value in getattr(holder, "__dict__", {}).items():
            yield f"{path}.{name}", value
            if f"{path}.{name}." in text:
                yield from _attributes(f"{path}.{name}", value, text)


def _kind(value: object) -> str | tuple[int, bool] | None:
    if isinstance(value, Tensor):
        return value.dim(), value.dtype == torch.bool
    return "number" if type(value) in (int, float) else None

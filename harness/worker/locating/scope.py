"""What an edit of one statement may refer to: its variables, and the reference's parameters."""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property, reduce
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
    keywords: Mapping[str, set[str]]
    """By function: the names of its parameters, and the constant keywords that other calls give."""
    parameters: tuple[float, ...]
    """No other number may be put in, so that none is bent to fit."""
    unused: tuple[str, ...] = ()
    assigned: tuple[str, ...] = ()
    """What the statement assigns to, if that had a value before."""
    indexed: tuple[str, ...] = ()
    """Such as `rewards[rows]`, from anywhere in the function."""
    kept_back: tuple[tuple[str, str], ...] = ()
    """A callee, and a variable of the caller that it has an optional parameter for."""
    keys: tuple[str, ...] = ()
    """Attributes that hold a string, such as `self.keys.done`."""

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
        """What could have been meant in its place, an unused or a similar name first."""
        if name in self.functions:
            words = set(name.split("_"))
            others = [k for k, count in self.functions.items() if count == self.functions[name]]
            others = [each for each in others if words & set(each.split("_")) - {""}]
        elif name in self.values:
            others = [k for k, v in self.values.items() if _kind(v) == _kind(self.values[name])]
        elif name in self.keys:
            others = [k for k in self.keys if k.rpartition(".")[0] == name.rpartition(".")[0]]
            return [each for each in others if each != name]
        else:
            return []
        others = [each for each in others if each != name]
        others.sort(key=lambda k: (k not in self.unused, -SequenceMatcher(None, name, k).ratio()))
        return others[:MOST_ALIKE]


def keywords_in(trace: Trace, statements: Iterable[Statement]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for code in trace.functions:
        found[code.co_name].update(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    for node in (node for each in statements for node in ast.walk(each.expression)):
        for keyword in node.keywords if isinstance(node, ast.Call) else ():
            if keyword.arg and isinstance(keyword.value, ast.Constant):
                found[name_called(node)].add(ast.unparse(keyword))
    return dict(found)


def name_called(node: ast.AST) -> str:
    function = getattr(node, "func", None)
    return str(getattr(function, "attr", getattr(function, "id", "")))


def names_at(statement: Statement, trace: Trace) -> tuple[dict[str, Any], dict[str, Any]]:
    """The module's, and the local ones when it was first reached."""
    function = trace.functions.get(statement.code)
    names = {k: v for place in statement.places[::-1] for k, v in trace.names[place].items()}
    return function.__globals__ if function else {}, names


def scope_of(statement: Statement, trace: Trace, fields: Tensors, everywhere: Scope) -> Scope:
    """`fields` are those of a batch that the formula reads."""
    module, names = names_at(statement, trace)
    used = {each.id for each in ast.walk(statement.expression) if isinstance(each, ast.Name)}
    values = {k: v for k, v in module.items() if _kind(v) == "number"} | names
    for name, value in names.items():
        if isinstance(value, Batch):
            values |= {f"{name}.{field}": tensor for field, tensor in fields.items()}
        elif name in used:
            values.update(_attributes(name, value, statement.text))
    functions = {k: v.__code__.co_argcount for k, v in module.items() if inspect.isfunction(v)}
    readable = {k: v for k, v in values.items() if _kind(v) and not k.startswith(".")}
    parts = ast.walk(statement.function)
    return replace(
        everywhere,
        values=readable,
        functions=functions,
        unused=tuple(k for k in names if k in readable and not statement.reads[k]),
        assigned=tuple(each for each in statement.assigns if each in readable),
        indexed=tuple(dict.fromkeys(ast.unparse(x) for x in parts if isinstance(x, ast.Subscript))),
        kept_back=tuple(_kept_back(statement, module, names)),
        keys=tuple(k for k, v in values.items() if isinstance(v, str) and "." in k),
    )


def _kept_back(
    statement: Statement, module: Mapping[str, Any], names: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    for call in (each for each in ast.walk(statement.expression) if isinstance(each, ast.Call)):
        first, *path = (text := ast.unparse(call.func)).split(".")
        callee = reduce(lambda x, k: getattr(x, k, None), path, names.get(first, module.get(first)))
        if inspect.isfunction(callee) or inspect.ismethod(callee):
            rest = list(inspect.signature(callee).parameters.values())[len(call.args) :]
            optional = {each.name for each in rest if each.default is not each.empty}
            left_out = optional - {each.arg for each in call.keywords}
            yield from ((text, name) for name in names if name in left_out)


def _attributes(path: str, holder: object, text: str) -> Iterator[tuple[str, Any]]:
    if not (inspect.ismodule(holder) or isinstance(holder, Tensor)):
        held = getattr(holder, "__dict__", {})
        through = re.findall(rf"{re.escape(path)}\.(\w+)\.", text)  # Properties are among them.
        for name, value in {
            **{name: getattr(holder, name, None) for name in through},
            **held,
            **held.get("_buffers", {}),
            **held.get("_parameters", {}),
        }.items():
            yield f"{path}.{name}", value
            if f"{path}.{name}." in text:
                yield from _attributes(f"{path}.{name}", value, text)


def _kind(value: object) -> str | tuple[int, bool] | None:
    if isinstance(value, Tensor):
        return value.dim(), value.dtype == torch.bool
    return "number" if type(value) in (int, float) else None

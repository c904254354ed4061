"""Copies functions, and everything of ours that they use, into the text of one module."""

import ast
import builtins
import importlib
import inspect
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rlparity.worker.scripts.excerpt import Excerpt, Import, Module, Span, is_ours, read_module


class NotCopyable(Exception):
    """A value has no source that could stand in another file."""


@dataclass(frozen=True)
class _Definition:
    module: str
    name: str


_Binding = Import | _Definition


@dataclass(frozen=True)
class Copy:
    imports: list[str]
    definitions: str
    names: list[str]
    """What each of the copied objects is called in this text."""


def copy_source(objects: Sequence[Any], also: Iterable[Import], reserved: Iterable[str]) -> Copy:
    """`also` is imported under its own names, and no copied name is one of `reserved`."""
    copier = _Copier()
    for extra in also:
        copier.need(extra, extra.member or extra.module)
    roots = [copier.root(each) for each in objects]
    names = copier.choose_names(reserved)
    return Copy(copier.imports(names), copier.definitions(names), [names[root] for root in roots])


class _Copier:
    def __init__(self) -> None:
        self._wanted: dict[_Binding, str] = {}
        self._shadowed: dict[_Binding, set[str]] = defaultdict(set)
        self._excerpts: dict[ast.stmt, tuple[Excerpt, dict[Span, tuple[_Binding, str]]]] = {}

    def root(self, value: Any) -> _Binding:
        module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
        if module is None or getattr(sys.modules.get(module), name, None) is not value:
            raise NotCopyable(f"{name or type(value).__name__} is not a top-level definition")
        return self.need((_Definition if is_ours(module) else Import)(module, name), name)

    def need(self, binding: _Binding, name: str) -> _Binding:
        if binding not in self._wanted:
            self._wanted[binding] = name
            if isinstance(binding, _Definition):
                module = read_module(binding.module)
                for statement in (*module.definitions[binding.name], *module.effects):
                    self._copy(module, statement)
        return binding

    def _copy(self, module: Module, statement: ast.stmt) -> None:
        if statement in self._excerpts:
            return
        excerpt = Excerpt(module, statement)
        places: dict[Span, tuple[_Binding, str]] = {}
        self._excerpts[statement] = excerpt, places
        for use in excerpt.uses:
            names = [name for name, _ in use.path]
            if found := self._resolve(module, names):
                binding, attributes_left = found
                used = len(names) - attributes_left
                places[use.path[used - 1][1]] = binding, ".".join(names[:used])
                self._shadowed[binding] |= use.shadowed

    def _resolve(self, module: Module, path: list[str]) -> tuple[_Binding, int] | None:
        """What a dotted name stands for, and how many of its attributes remain. None: a builtin."""
        name, *rest = path
        if name in module.definitions:
            return self.need(_Definition(module.name, name), name), len(rest)
        if name not in module.imports:
            if not hasattr(builtins, name):
                raise NotCopyable(f"{module.name} uses {name}, which only it has")
            return None
        origin = module.imports[name][0]
        if not is_ours(origin.module):
            for each in module.imports[name]:
                self.need(each, name)
            return origin, len(rest)
        if origin.member is None:
            return self._member(origin.module if origin.aliased else name, rest)
        return self._member(origin.module, [origin.member, *rest])

    def _member(self, module: str, path: list[str]) -> tuple[_Binding, int] | None:
        if not path:
            raise NotCopyable(f"the module {module} is used as a value")
        parent = importlib.import_module(module)
        if not hasattr(parent, path[0]):
            importlib.import_module(f"{module}.{path[0]}")
        value = getattr(parent, path[0])
        if inspect.ismodule(value) and is_ours(value.__name__):
            return self._member(value.__name__, path[1:])
        return self._resolve(read_module(module), path)

    def choose_names(self, reserved: Iterable[str]) -> dict[_Binding, str]:
        taken, names = {*reserved, *dir(builtins)}, dict[_Binding, str]()
        for binding in sorted(self._wanted, key=lambda each: not _binds_package(each)):
            wanted = name = self._wanted[binding]
            suffixes = itertools.count(2)
            while not _binds_package(binding) and (
                name in taken or name in self._shadowed[binding]
            ):
                name = f"{wanted}_{next(suffixes)}"
            taken.add(name)
            names[binding] = name
        return names

    def imports(self, names: dict[_Binding, str]) -> list[str]:
        """The standard library's, a blank line, then the others."""
        whole, members = set(), defaultdict(list)
        for binding, name in names.items():
            if isinstance(binding, Import) and binding.member is None:
                alias = f" as {name}" if binding.aliased else ""
                whole.add((binding.module, f"import {binding.module}{alias}"))
            elif isinstance(binding, Import):
                alias = "" if name == binding.member else f" as {name}"
                members[binding.module].append(f"{binding.member}{alias}")
        lines = sorted(whole) + [
            (module, f"from {module} import {', '.join(sorted(listed))}")
            for module, listed in sorted(members.items())
        ]
        standard = [line for m, line in lines if m.partition(".")[0] in sys.stdlib_module_names]
        return [*standard, "", *(line for _, line in lines if line not in standard)]

    def definitions(self, names: dict[_Binding, str]) -> str:
        # A module moves to the end of sys.modules once it has loaded: after those that it needs.
        loaded = {name: place for place, name in enumerate(list(sys.modules))}
        excerpts = sorted(
            self._excerpts.values(),
            key=lambda pair: (loaded[pair[0].module.name], pair[0].statement.lineno),
        )
        text, spaced = "", False
        for excerpt, places in excerpts:
            renames = {span: names[b] for span, (b, old) in places.items() if names[b] != old}
            is_block = isinstance(excerpt.statement, ast.FunctionDef | ast.ClassDef)
            text += ("\n\n\n" if spaced or is_block else "\n") + excerpt.text(renames)
            spaced = is_block
        return text.lstrip("\n")


def _binds_package(binding: _Binding) -> bool:
    """Such an import cannot be renamed, and several may share a name."""
    return isinstance(binding, Import) and binding.member is None and not binding.aliased

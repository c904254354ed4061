"""A module's top-level statements as text: annotations dropped, and global names located."""

import ast
import importlib.util
import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

Span = tuple[int, int]
"""Byte offsets into the module's source."""
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_TOOL_COMMENT = re.compile(r" +# (type: ignore|noqa).*")


@dataclass(frozen=True)
class Import:
    module: str
    member: str | None = None
    aliased: bool = False
    """`import a.b as c` binds the submodule, and `import a.b` the package."""


@dataclass(frozen=True)
class Use:
    """A global name and the attributes taken from it, each with the span up to its end."""

    path: tuple[tuple[str, Span], ...]
    shadowed: frozenset[str]
    """The local names at that place."""


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "rlparity"


class Module:
    def __init__(self, name: str) -> None:
        module = importlib.import_module(name)
        self.name, self.package = name, module.__package__
        self.source = inspect.getsource(module).encode()
        self._starts = [0, *accumulate(map(len, self.source.splitlines(keepends=True)))]
        self.imports: dict[str, list[Import]] = defaultdict(list)
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        self.effects: list[ast.stmt] = []
        """Statements that bind no name, such as a registration."""
        for statement in ast.parse(self.source).body:
            self._index(statement)

    def _index(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            self.add_imports(statement)
        elif names := set(_bound(statement)):
            for name in names:
                self.definitions[name].append(statement)
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            self.effects.append(statement)

    def add_imports(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            found = Import(alias.name, aliased=alias.asname is not None)
            if isinstance(node, ast.ImportFrom):
                found = Import(self.absolute(node), alias.name)
            self.imports[alias.asname or alias.name.partition(".")[0]].append(found)

    def absolute(self, node: ast.ImportFrom) -> str:
        return importlib.util.resolve_name("." * node.level + (node.module or ""), self.package)

    def span(self, node: ast.expr | ast.stmt | ast.arg) -> Span:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        start = self._starts[node.lineno - 1] + node.col_offset
        return start, self._starts[node.end_lineno - 1] + node.end_col_offset


read_module: Callable[[str], Module] = cache(Module)


class Excerpt:
    """One top-level statement."""

    def __init__(self, module: Module, statement: ast.stmt) -> None:
        self.module, self.statement = module, statement
        self.uses: list[Use] = []
        self._edits: dict[Span, str] = {}
        self._visit(statement, frozenset(), frozenset())

    def text(self, renames: dict[Span, str]) -> str:
        source, (start, end) = self.module.source, self.module.span(self.statement)
        for decorator in getattr(self.statement, "decorator_list", [])[:1]:
            start = source.rindex(b"@", 0, self.module.span(decorator)[0])
        pieces = []
        for (first, last), new in sorted((self._edits | renames).items()):
            pieces += [source[start:first].decode(), new]
            start = last
        return _TOOL_COMMENT.sub("", "".join([*pieces, source[start:end].decode()]))

    def _visit(self, node: ast.AST, local: frozenset[str], enclosing: frozenset[str]) -> None:
        """`enclosing` is what a nested function sees: it leaves out a class's own names."""
        inner: list[ast.AST] = []
        outer: list[ast.AST] = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Name | ast.Attribute) and (path := self._path(node)):
            if path[0][0] not in local:
                self.uses.append(Use(path, local))
            return
        if isinstance(node, _FUNCTIONS):
            self._drop_annotations(node)
            defaults = [each for each in (*node.args.defaults, *node.args.kw_defaults) if each]
            outer = [*getattr(node, "decorator_list", []), *defaults]
            inner = list(node.body) if isinstance(node.body, list) else [node.body]
        elif isinstance(node, ast.ClassDef):
            outer, inner = [*node.decorator_list, *node.bases, *node.keywords], list(node.body)
        elif isinstance(node, _COMPREHENSIONS):
            first = node.generators[0]
            inner = [child for child in outer if child is not first] + [first.target, *first.ifs]
            outer = [first.iter]
        elif isinstance(node, ast.AnnAssign):
            self._drop_annotation(node, is_field=local != enclosing)
            outer.remove(node.annotation)
        elif isinstance(node, ast.ImportFrom) and is_ours(self.module.absolute(node)):
            self.module.add_imports(node)
            self._edits[self.module.span(node)] = "pass"
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name not in local:
            start = self.module.span(node)[0]
            start = self.module.source.index(f" {node.name}".encode(), start) + 1
            self.uses.append(Use(((node.name, (start, start + len(node.name.encode()))),), local))
        for child in outer:
            self._visit(child, local, enclosing)
        names = enclosing | _locals(node, inner)
        for child in inner:
            self._visit(child, names, enclosing if isinstance(node, ast.ClassDef) else names)

    def _path(self, node: ast.expr) -> tuple[tuple[str, Span], ...]:
        if isinstance(node, ast.Name):
            return ((node.id, self.module.span(node)),)
        if isinstance(node, ast.Attribute) and (start := self._path(node.value)):
            return (*start, (node.attr, self.module.span(node)))
        return ()

    def _drop_annotations(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        source = self.module.source
        for argument in _arguments(node):
            if argument.annotation is not None:
                start, end = self.module.span(argument)
                equals = 3 * source.startswith(b" = ", end)
                self._edits[start, end + equals] = argument.arg + "=" * bool(equals)
        if returns := getattr(node, "returns", None):
            start, end = self.module.span(returns)
            self._edits[source.rindex(b" ->", 0, start), source.index(b":", end)] = ""

    def _drop_annotation(self, node: ast.AnnAssign, is_field: bool) -> None:
        start, end = self.module.span(node.target)[1], self.module.span(node.annotation)[1]
        keep = node.value is None or (is_field and "ClassVar" not in ast.unparse(node.annotation))
        # In a dataclass the annotation is what makes a field.
        self._edits[start, end] = ": object" if keep else ""


def _arguments(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> list[ast.arg]:
    return [each for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)]


def _locals(scope: ast.AST, body: list[ast.AST]) -> frozenset[str]:
    names = {name for child in body for name in _bound(child)}
    if isinstance(scope, _FUNCTIONS):
        names |= {argument.arg for argument in _arguments(scope)}
    declared = [each.names for each in body if isinstance(each, ast.Global)]
    return frozenset(names.difference(*declared))


def _bound(node: ast.AST) -> Iterator[str]:
    """The names that a node binds in the scope that holds it."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.Import | ast.ImportFrom):
        if not (isinstance(node, ast.ImportFrom) and (node.level or is_ours(node.module or ""))):
            yield from (alias.asname or alias.name.partition(".")[0] for alias in node.names)
    elif not isinstance(node, (ast.Lambda, *_COMPREHENSIONS)):
        if isinstance(node, ast.ExceptHandler | ast.MatchAs) and node.name:
            yield node.name
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)

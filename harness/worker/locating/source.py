"""The expressions of the lines that ran: running one with other text, and that as a patch."""

import __future__

import ast
import difflib
import tokenize
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from types import CodeType
from typing import Any

from rlparity.worker.locating.trace import Place, Trace

Definition = ast.FunctionDef | ast.AsyncFunctionDef
_EDITABLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr, ast.If, ast.For)


def end_of(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


@dataclass(frozen=True)
class SourceFile:
    text: str
    tree: ast.Module

    @cached_property
    def lines(self) -> list[bytes]:
        """In bytes, as the tree counts its columns."""
        return self.text.encode().splitlines(keepends=True)

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        last, column = end_of(node)
        before, through = (sum(map(len, self.lines[: n - 1])) for n in (node.lineno, last))
        return before + node.col_offset, through + column

    def segment(self, node: ast.expr | ast.stmt) -> str:
        return self.text.encode()[slice(*self.span(node))].decode()

    def having(self, node: ast.expr | ast.stmt, text: str) -> str:
        (start, end), whole = self.span(node), self.text.encode()
        return (whole[:start] + text.encode() + whole[end:]).decode()


@cache
def source_file(path: str) -> SourceFile:
    with tokenize.open(path) as file:
        text = file.read()
    return SourceFile(text, ast.parse(text))


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    around: tuple[ast.AST, ...]
    """From the module down to the block that holds it."""
    places: tuple[Place, ...]

    @property
    def code(self) -> CodeType:
        return self.places[0].code

    @property
    def file(self) -> SourceFile:
        return source_file(self.code.co_filename)

    @property
    def field(self) -> str:
        return {ast.If: "test", ast.For: "iter"}.get(type(self.node), "value")

    @cached_property
    def expression(self) -> ast.expr:
        found: ast.expr = getattr(self.node, self.field)
        return found

    @cached_property
    def text(self) -> str:
        return self.file.segment(self.expression)

    @property
    def start(self) -> Place:
        return Place(self.code, self.node.lineno)

    @property
    def position(self) -> tuple[str, int, int]:
        """The same in every process."""
        return self.code.co_filename, self.node.lineno, self.node.col_offset

    @cached_property
    def function(self) -> ast.AST:
        return next(each for each in self.around[::-1] if isinstance(each, Definition))

    @cached_property
    def reads(self) -> Counter[str]:
        """How often its function reads each variable."""
        return names_read(self.function)

    @cached_property
    def assigns(self) -> list[str]:
        targets = getattr(self.node, "targets", [getattr(self.node, "target", None)])
        names = (node for each in targets if each for node in ast.walk(each))
        return [x.id for x in names if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]


def names_read(tree: ast.AST) -> Counter[str]:
    names = (each for each in ast.walk(tree) if isinstance(each, ast.Name))
    return Counter(each.id for each in names if isinstance(each.ctx, ast.Load))


@lru_cache(maxsize=1)
def statements_that_ran(trace: Trace) -> list[Statement]:
    """In the order in which they were first reached."""
    places: dict[tuple[ast.AST, ...], list[Place]] = {}
    for place in trace.names:
        chain = _down_to(source_file(place.code.co_filename).tree, place.number)
        is_in_a_function = any(isinstance(each, Definition) for each in chain)
        may_never_end = any(isinstance(each, ast.While) for each in chain)
        if is_in_a_function and not may_never_end and isinstance(chain[-1], _EDITABLE):
            places.setdefault(chain, []).append(place)
    found = [
        Statement(k[-1], k[:-1], tuple(v)) for k, v in places.items() if isinstance(k[-1], ast.stmt)
    ]
    return [each for each in found if each.expression is not None]


def _down_to(node: ast.AST, number: int) -> tuple[ast.AST, ...]:
    for child in ast.iter_child_nodes(node):
        is_block = isinstance(child, ast.stmt | ast.ExceptHandler)
        if isinstance(child, ast.match_case) and len(below := _down_to(child, number)) > 1:
            return node, *below
        if is_block and getattr(child, "lineno", 0) <= number <= getattr(child, "end_lineno", 0):
            return node, *_down_to(child, number)
    return (node,)


_in_force: list["Edit"] = []
"""An edit of a function keeps those that are already applied to it."""


@dataclass(frozen=True)
class Edit:
    texts: Mapping[Statement, str]
    """In the place of each one's expression. They are of one function, and in order."""
    turns_a_sign: bool = False
    takes_away: bool = False

    @property
    def statement(self) -> Statement:
        return next(iter(self.texts))

    @cached_property
    def _reads_after(self) -> Counter[str]:
        reads = self.statement.reads.copy()
        for statement, text in self.texts.items():
            reads.subtract(names_read(statement.expression))
            reads.update(names_read(ast.parse(f"({text})")))
        return reads

    def variables(self, trace: Trace) -> tuple[set[str], set[str]]:
        """The local ones that it leaves unused, and the unused ones that it puts to use."""
        names = {name for place in self.statement.places for name in trace.names[place]}
        before, after = (names & set(+each) for each in (self.statement.reads, self._reads_after))
        return before - after, after - before

    @property
    def place(self) -> Place:
        """The first line that changes."""
        statement = self.statement
        # Spaces aside: an edit may join the lines of a call.
        old = [
            (n, c)
            for n, line in enumerate(statement.text.split("\n"))
            for c in "".join(line.split())
        ]
        pairs = zip(old, "".join(self.texts[statement].split()), strict=False)
        first = next((number for (number, one), other in pairs if one != other), old[-1][0])
        return Place(statement.code, statement.expression.lineno + first)

    @contextmanager
    def applied(self, trace: Trace) -> Iterator[None]:
        """Whoever holds the function now runs the edited code. Raises SyntaxError."""
        compiled = {(each.co_qualname, each.co_firstlineno): each for each in self._compiled()}
        path, swapped = self.statement.code.co_filename, dict[Any, CodeType]()
        for old, function in trace.functions.items():
            new = compiled.get((old.co_qualname, old.co_firstlineno))
            # The function around a lambda makes it anew.
            if new and old.co_filename == path and new.co_freevars == old.co_freevars:
                swapped.setdefault(function, function.__code__)
                function.__code__ = new
        _in_force.append(self)
        try:
            yield
        finally:
            _in_force.pop()
            for function, old in swapped.items():
                function.__code__ = old

    def _compiled(self) -> Iterator[CodeType]:
        """Only the outermost function, in empty classes of the same names."""
        statement = self.statement
        depth = next(i for i, each in enumerate(statement.around) if isinstance(each, Definition))
        body: ast.AST = statement.around[depth]
        for outer in statement.around[:depth][::-1]:
            if isinstance(outer, ast.ClassDef):
                body = _copy_with(outer, body=[body])
        texts = [pair for edit in (*_in_force, self) for pair in edit.texts.items()]
        try:
            for each, text in texts:
                new = ast.parse(f"({text})", mode="eval").body
                setattr(
                    each.node, each.field, ast.increment_lineno(new, each.expression.lineno - 1)
                )
            module = _copy_with(statement.file.tree, body=[body])
            flags = statement.code.co_flags & __future__.annotations.compiler_flag
            left = [compile(module, statement.code.co_filename, "exec", flags, dont_inherit=True)]
        finally:
            for each, _ in texts:
                setattr(each.node, each.field, each.expression)
        while left:
            yield (code := left.pop())
            left += [each for each in code.co_consts if isinstance(each, CodeType)]

    def as_patch(self, name: str) -> str:
        file = new = self.statement.file
        for statement in sorted(self.texts, key=lambda each: -each.node.lineno):
            new = SourceFile(_patched(new, statement, self.texts[statement]), file.tree)
        before, after = (each.text.splitlines(keepends=True) for each in (file, new))
        diff = difflib.unified_diff(before, after, f"a/{name}", f"b/{name}")
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in diff)


def _patched(file: SourceFile, statement: Statement, text: str) -> str:
    node, lines = statement.node, file.lines
    # `x = x` does nothing, so it goes if it has its line, and its block another statement.
    is_idle = isinstance(node, ast.Assign) and [*map(ast.unparse, node.targets)] == [text]
    texts = [file.having(statement.expression, each) for each in (text, f"({text})")]
    if is_idle and lines[node.lineno - 1].strip() == file.segment(node).encode():
        texts.insert(0, b"".join(lines[: node.lineno - 1] + lines[node.lineno :]).decode())
    return next(filter(_parses, texts))


def _copy_with(node: Any, **fields: Any) -> Any:
    return type(node)(**vars(node) | fields)


def _parses(text: str) -> bool:
    try:
        ast.parse(text)
    except SyntaxError:
        return False
    return True

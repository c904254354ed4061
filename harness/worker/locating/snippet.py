"""An expression's text, in which one node at a time is replaced and the rest stays as written."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from rlparity.worker.locating.scope import Scope
from rlparity.worker.locating.source import end_of

Rewrite = Callable[["Snippet", ast.expr], Iterator[str]]
"""Other texts for one node."""


class Snippet:
    def __init__(self, text: str, scope: Scope) -> None:
        self.scope, self.source = scope, f"({text})".encode()
        self.root = ast.parse(self.source, mode="eval").body

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(index + 1 for index, byte in enumerate(self.source) if byte == ord("\n"))]

    def _span(self, node: ast.expr) -> tuple[int, int]:
        starts, (last, column) = self._line_starts, end_of(node)
        # A tuple or a generator takes the brackets around the whole for its own.
        start = max(starts[node.lineno - 1] + node.col_offset, 1)
        return start, min(starts[last - 1] + column, len(self.source) - 1)

    def text(self, node: ast.expr) -> str:
        return self.source[slice(*self._span(node))].decode()

    def operand(self, node: ast.expr) -> str:
        is_atom = isinstance(
            node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant
        )
        return self.text(node) if is_atom else f"({self.text(node)})"

    def between(self, left: ast.expr, right: ast.expr, whole: ast.expr, old: str, new: str) -> str:
        """`whole`, with a word changed that stands between two of its parts."""
        (start, end), low, high = self._span(whole), self._span(left)[1], self._span(right)[0]
        gap = self.source[low:high].replace(old.encode(), new.encode(), 1)
        return (self.source[start:low] + gap + self.source[high:end]).decode()

    def within(self, whole: ast.expr, part: ast.expr, text: str) -> str:
        (start, end), (low, high) = self._span(whole), self._span(part)
        return (self.source[start:low] + text.encode() + self.source[high:end]).decode()

    def rewritten(self, rewrite: Rewrite) -> Iterator[str]:
        """The whole, with each of the rewrite's texts for each node."""
        for node in self._nodes(self.root):
            for text in rewrite(self, node):
                with suppress(SyntaxError):
                    yield self._with_fewest_brackets(node, text)

    def _with_fewest_brackets(self, node: ast.expr, text: str) -> str:
        start, end = self._span(node)
        before, after = self.source[1:start].decode(), self.source[end:-1].decode()
        guarded, plainer = f"{before}({text}){after}", [before + text + after]
        if before.endswith("(") and after.startswith(")"):
            plainer.insert(0, before[:-1] + text + after[1:])
        meant = _meaning(guarded)
        return next((each for each in plainer if _means(each, meant)), guarded)

    def _nodes(self, node: ast.AST) -> Iterator[ast.expr]:
        """The name of a method is changed with its call."""
        if isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "ctx", None), ast.Store):
            return
        if isinstance(node, ast.expr):
            yield node
        for child in ast.iter_child_nodes(node):
            is_method = isinstance(node, ast.Call) and child is node.func
            yield from self._nodes(
                child.value if is_method and isinstance(child, ast.Attribute) else child
            )


def _meaning(text: str) -> str:
    return ast.dump(ast.parse(f"({text})", mode="eval"))


def _means(text: str, meant: str) -> bool:
    try:
        return _meaning(text) == meant
    except SyntaxError:
        return False

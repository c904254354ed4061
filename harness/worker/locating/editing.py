"""The search for one edit of the source that cures a fault."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from rlparity.references.core.conventions import conventions
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.locating.rewrites import PLAINEST_FIRST, Expression, Rewrite, meaning, negation
from rlparity.worker.locating.scope import scope_of
from rlparity.worker.locating.source import Edit, Statement, statements_that_ran
from rlparity.worker.locating.trace import ESCAPES, Trace

MOST_EDITS = 900
"""Of one round."""
MOST_CONFIRMATIONS = 12


def statements_behind(trace: Trace) -> list[Statement]:
    """Those that the output depends on, and the Python arithmetic and branches among them."""
    behind = trace.last.ancestry() if trace.last else set()
    for each in trace.operations:
        if each.name in ESCAPES and any(parent in behind for parent in each.parents):
            behind.add(each)
    feeding = {place for each in behind for place in each.stack}
    busy = {place for each in trace.operations for place in each.stack} - feeding
    functions = {place.code for place in feeding}

    def matters(statement: Statement) -> bool:
        if feeding.intersection(statement.places):
            return True
        parts = ast.walk(statement.expression)
        computes = any(isinstance(each, ast.BinOp | ast.Compare | ast.Constant) for each in parts)
        # What runs no tensor operation and is only called, as a logger is, is left alone.
        is_plain = not isinstance(statement.node, ast.Expr) and statement.code in functions
        return (
            computes
            and is_plain
            and (isinstance(statement.node, ast.If) or not busy.intersection(statement.places))
        )

    return list(filter(matters, statements_that_ran(trace)))


class EditSearch:
    def __init__(self, bench: Bench, trace: Trace) -> None:
        self.bench, self.trace = bench, trace
        trial, output = bench.failures[0].trial(), bench.fault.lead.output
        reference, predicted = trial.reference(output), trial.predicted(output)
        read = trial.base.read | {"mask"} | (predicted.read if predicted else set())
        self.fields = {name: tensor for name, tensor in trial.case.tensors.items() if name in read}
        numbers = conventions(reference).values() if reference else ()
        self.parameters = tuple(dict.fromkeys(x for x in numbers if isinstance(x, float)))
        self._tried: set[tuple[ast.AST, str]] = set()

    def cures(self, statements: Sequence[Statement]) -> list[Edit]:
        """Those of the plainest round that has any: at most one for each statement."""
        for rewrites in PLAINEST_FIRST:
            found: dict[Statement, Edit] = {}
            confirmations = 0
            for edit in islice(self._edits(statements, rewrites), MOST_EDITS):
                change = partial(edit.applied, self.trace)
                with suppress(Exception):  # Most edits are nonsense, and may break anything.
                    if edit.statement not in found and self.bench.mends_the_failures(change):
                        if (confirmations := confirmations + 1) > MOST_CONFIRMATIONS:
                            break
                        if self.bench.is_confirmed(change):
                            found[edit.statement] = edit
            if found:
                return list(found.values())
        return []

    def _edits(self, statements: Sequence[Statement], rewrites: list[Rewrite]) -> Iterator[Edit]:
        scopes = (scope_of(each, self.trace, self.fields, self.parameters) for each in statements)
        wholes = {
            each: Expression(each.text, scope)
            for each, scope in zip(statements, scopes, strict=True)
        }
        for rewrite in rewrites:
            for statement, whole in wholes.items():
                self._tried.add((statement.node, meaning(statement.text)))
                for text in whole.rewritten(rewrite):
                    if (key := (statement.node, meaning(text))) not in self._tried:
                        self._tried.add(key)
                        yield Edit(statement, text, turns_a_sign=rewrite is negation)

"""The search for one edit of the source that cures a fault."""

import ast
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import product

from rlparity.references.core.conventions import conventions
from rlparity.worker.locating.bystanders import Bystanders
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.locating.lines import Frames
from rlparity.worker.locating.preview import Preview
from rlparity.worker.locating.rewrites import (
    FOR_RARE_INPUT,
    FOR_THE_GRADIENT,
    IN_EVERY_COPY,
    PLAINEST_FIRST,
    TAKE_AWAY,
    alone,
    negation,
    other_constants,
)
from rlparity.worker.locating.scope import Scope, keywords_in, scope_of
from rlparity.worker.locating.snippet import Rewrite, Snippet
from rlparity.worker.locating.source import Edit, Statement, names_read, statements_that_ran
from rlparity.worker.locating.trace import ESCAPES, Trace, traced
from rlparity.worker.sides.local import Change

MOST_RUNS, MOST_AT_A_LINE = 700, 150
"""Of edits, for one fault. Counts, so that a slower machine finds the same."""
OPERATIONS_A_RUN = 120
"""A call with more uses up the count the faster."""
COST_IF_SLOW = 5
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
        if isinstance(statement.node, ast.Return) and not busy.intersection(statement.places):
            return statement.code in functions
        parts = ast.walk(statement.expression)
        computes = any(isinstance(each, ast.BinOp | ast.Compare | ast.Constant) for each in parts)
        # What runs no tensor operation and is only called, as a logger is, is left alone.
        is_plain = not isinstance(statement.node, ast.Expr) and statement.code in functions
        return (
            computes
            and is_plain
            and (isinstance(statement.node, ast.If) or not busy.intersection(statement.places))
        )

    ran = statements_that_ran(trace)
    found = set(filter(matters, ran))
    # No trace sees one name given to another, or a number on its way through Python.
    while (
        sources := {
            d for s in found for k in names_read(s.expression) for d in definitions(k, s, ran)
        }
        - found
    ):
        found |= sources
    return [each for each in ran if each in found]


def definitions(name: str, user: Statement, ran: Sequence[Statement]) -> list[Statement]:
    return [each for each in ran if each.function is user.function and name in each.assigns]


class EditSearch:
    def __init__(self, bench: Bench, frames: Frames) -> None:
        trace = frames.trace
        self.bench, self.frames, self.trace = bench, frames, trace
        self.bystanders = Bystanders(bench, trace)
        trial, fault = bench.failures[0].trial(), bench.fault
        reference, predicted = (
            trial.reference(fault.lead.output),
            trial.predicted(fault.lead.output),
        )
        read = trial.base.read | {"mask"} | (predicted.read if predicted else set())
        self.fields = {name: tensor for name, tensor in trial.case.tensors.items() if name in read}
        numbers = conventions(reference).values() if reference else ()
        parameters = tuple(dict.fromkeys(x for x in numbers if isinstance(x, float)))
        self.everywhere = Scope({}, {}, keywords_in(trace, statements_that_ran(trace)), parameters)
        self.rounds = PLAINEST_FIRST
        if fault.lead.severity != "wrong":
            self.rounds = FOR_RARE_INPUT
        elif all(each.aspect == "gradient" for each in bench.failures):
            self.rounds = FOR_THE_GRADIENT
        # Only then must a cure change a value in the very call that was traced.
        self.moves_a_value = bench.failures[0].aspect == "value" and fault.lead.numeric
        self._tried: set[tuple[ast.AST, str]] = set()

    def cures(self, statements: Sequence[Statement], most: int = MOST_RUNS) -> list[Edit]:
        """Those of the plainest round that has any: at most one for each statement."""
        cost, runs = min(max(len(self.trace.operations) / OPERATIONS_A_RUN, 1), 6), 0.0
        cost *= COST_IF_SLOW if self.bench.subject.target.slow else 1
        found: dict[Statement, Edit] = {}
        for rewrites in self.rounds:
            confirmations = 0
            for edit in self._edits(statements, rewrites, found):
                if (runs := runs + cost) > most or confirmations >= MOST_CONFIRMATIONS:
                    break
                change = partial(edit.applied, self.trace)
                with suppress(Exception):  # Most edits are nonsense, and may break anything.
                    if self.bench.mends_the_failures(change):
                        confirmations += 1
                        if self._is_a_cure(edit, change):
                            found[edit.statement] = edit
            # One in a helper that others use may only make up for a fault that needs a later round.
            if runs > most or not all(self.frames.is_shared(each.code) for each in found):
                break
        return list(found.values())

    def _is_a_cure(self, edit: Edit, change: Change) -> bool:
        return (
            self._reaches_the_output(edit)
            and self.bench.is_confirmed(change)
            and self.bystanders.are_spared_by(change, edit.statement.code)
        )

    def _reaches_the_output(self, edit: Edit) -> bool:
        """Any edit may stop a logged metric from raising, and no check sees what it then logs."""
        if not (self.trace.raised_in and self.trace.seen):
            return True
        with edit.applied(self.trace):
            trace = traced(self.bench.subject, self.trace.seen.call, self.bench.fault.lead.output)
        behind = (
            place for each in (trace.last.ancestry() if trace.last else ()) for place in each.stack
        )
        own = {(place.code.co_qualname, place.number) for place in edit.statement.places}
        return any((place.code.co_qualname, place.number) in own for place in behind)

    def _edits(
        self, statements: Sequence[Statement], rewrites: list[Rewrite], done: Container[Statement]
    ) -> Iterator[Edit]:
        scopes = {s: scope_of(s, self.trace, self.fields, self.everywhere) for s in statements}
        previews = {s: Preview(s, self.trace, self.moves_a_value) for s in statements}
        if other_constants in rewrites:
            yield from _with_a_number_turned(scopes)
        for rewrite, statement in product(rewrites, statements):
            self._tried.add((statement.node, statement.text))
            for text in Snippet(statement.text, scopes[statement]).rewritten(rewrite):
                if statement in done:
                    break
                if (statement.node, text) not in self._tried:
                    self._tried.add((statement.node, text))
                    if previews[statement].is_worth_a_run(text):
                        yield Edit({statement: text}, rewrite is negation, rewrite in TAKE_AWAY)
        for copies, rewrite in product(_copies(statements), filter(IN_EVERY_COPY.count, rewrites)):
            texts = [list(Snippet(s.text, scopes[s]).rewritten(rewrite)) for s in copies]
            for each in zip(*texts, strict=True) if len(set(map(len, texts))) == 1 else ():
                if previews[copies[0]].is_worth_a_run(each[0]) and not any(
                    s in done for s in copies
                ):
                    yield Edit(
                        dict(zip(copies, each, strict=True)), takes_away=rewrite in TAKE_AWAY
                    )


def _with_a_number_turned(scopes: Mapping[Statement, Scope]) -> Iterator[Edit]:
    """A parameter that is understood the other way round is so wherever a function uses it."""
    uses = defaultdict(list)
    for statement, scope in scopes.items():
        for name in scope.numbers * (not isinstance(statement.node, ast.If)):
            if re.search(alone(name), statement.text):
                uses[statement.code, name].append(statement)
    for ((_, name), statements), form in product(uses.items(), ("(1 - {})", "(1 / {})")):
        yield Edit({s: re.sub(alone(name), form.format(name), s.text) for s in statements})


def _copies(statements: Sequence[Statement]) -> list[list[Statement]]:
    """Those of one function that differ only in their variables. A fault is copied with them."""
    alike = defaultdict(list)
    for each in statements:
        alike[each.code, re.sub(r"(?<![.\w])[A-Za-z_]\w*\b(?![(=])", "_", each.text)].append(each)
    return [each for each in alike.values() if len(each) > 1]

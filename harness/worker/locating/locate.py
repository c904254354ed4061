"""From a fault to its line and a patch. A wrong line is worse than none."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from rlparity.model.findings import Line
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.locating.editing import (
    MOST_AT_A_LINE,
    MOST_RUNS,
    EditSearch,
    definitions,
    statements_behind,
)
from rlparity.worker.locating.lines import Frames
from rlparity.worker.locating.source import Edit, Statement, names_read, statements_that_ran
from rlparity.worker.locating.suspects import suspect_of
from rlparity.worker.locating.trace import Trace, traced


@dataclass(frozen=True)
class Located:
    line: Line | None = None
    inner_line: Line | None = None
    tied_lines: list[Line] = field(default_factory=list)
    patch: str | None = None


def locate_fault(bench: Bench) -> Iterator[Located]:
    """What the trace tells, and then what edits add to it."""
    shown = bench.failures[0]
    trace = traced(bench.subject, shown.exhibits[-1][1].call, shown.output)
    frames = Frames(bench.subject, trace)
    ran, suspect = statements_that_ran(trace), suspect_of(bench, frames)
    places = {suspect.place, *trace.raised_in} if suspect else set()
    at_the_line, located = [each for each in ran if places & set(each.places)], Located()
    if suspect:
        located = Located(frames.line(suspect.place), suspect.inner and frames.line(suspect.inner))
        if (
            suspect.is_a_divisor
            and at_the_line
            and (source := _of_the_divisor(at_the_line[0], ran))
        ):
            at_the_line, located = [source, *at_the_line], Located(frames.line(source.start))
    yield located
    search, lead = EditSearch(bench, frames), bench.fault.lead
    cures = search.cures(at_the_line, MOST_AT_A_LINE)
    # A cure on another line outweighs the trace, where a reference can confirm it.
    if not cures and lead.severity == "wrong" and (not suspect or lead.probe == AgainstReference()):
        cures = search.cures(statements_behind(trace), MOST_RUNS // (3 if suspect else 1))
    if cures:
        yield _with_cures(located, _likeliest(cures, frames, ran), frames, ran)


def _of_the_divisor(statement: Statement, ran: list[Statement]) -> Statement | None:
    """A count that is made only to divide by is wrong where it is made."""
    parts = [statement.node, *ast.walk(statement.expression)]
    divisions = [each for each in parts if isinstance(getattr(each, "op", None), ast.Div)]
    divisors = [
        each.right if isinstance(each, ast.BinOp) else statement.expression for each in divisions
    ]
    names = list(names_read(divisors[0])) if len(divisors) == 1 else []
    sources = [each for name in names for each in definitions(name, statement, ran)]
    is_made_for_it = len(names) == len(sources) == 1 and statement.reads[names[0]] == 1
    return sources[0] if is_made_for_it else None


def _likeliest(cures: list[Edit], frames: Frames, ran: list[Statement]) -> list[Edit]:
    """A fault can be made up for elsewhere: in a helper, by a minus, by going round a variable."""
    preferences: list[Callable[[Edit], object]] = [
        lambda edit: not frames.is_shared(edit.statement.code),
        lambda edit: edit.variables(frames.trace)[1],
        lambda edit: not edit.turns_a_sign,
        lambda edit: not _bypassed(edit, frames.trace, ran),
        lambda edit: frames.is_declared(edit.statement.code),
    ]
    for is_likelier in preferences:
        cures = list(filter(is_likelier, cures)) or cures
    return cures


def _bypassed(edit: Edit, trace: Trace, ran: list[Statement]) -> list[Statement]:
    """Those that make a variable in whose place the edit puts something else."""
    unused, revived = edit.variables(trace)
    if edit.takes_away or revived:
        return []
    return [each for name in sorted(unused) for each in definitions(name, edit.statement, ran)]


def _with_cures(
    located: Located, cures: list[Edit], frames: Frames, ran: list[Statement]
) -> Located:
    code = cures[0].statement.code
    patch = cures[0].as_patch(frames.file(code))
    blamed = (
        [s.start for s in _bypassed(each, frames.trace, ran)] or [each.place] for each in cures
    )
    lines = list(dict.fromkeys(frames.line(place) for each in blamed for place in each))
    if frames.trace.raised_in or located.line in lines:
        return replace(located, patch=patch)
    if frames.is_shared(code) and not frames.reads_an_input(code):
        return located  # Its caller may have picked the wrong helper, and others need this one.
    return (
        Located(lines[0], patch=patch)
        if len(lines) == 1
        else Located(tied_lines=lines, patch=patch)
    )

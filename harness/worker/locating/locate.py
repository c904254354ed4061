"""From a fault to its line and a patch. A wrong line is worse than none."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rlparity.model.findings import Line
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.locating.blaming import Blame, source_of_the_divisor
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.locating.editing import (
    MOST_AT_A_LINE,
    MOST_RUNS,
    EditSearch,
    statements_behind,
)
from rlparity.worker.locating.lines import Frames
from rlparity.worker.locating.source import statements_that_ran
from rlparity.worker.locating.suspects import suspect_of
from rlparity.worker.locating.trace import traced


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
            and (source := source_of_the_divisor(at_the_line[0], ran))
        ):
            at_the_line, located = [source, *at_the_line], Located(frames.line(source.start))
    yield located
    search, lead = EditSearch(bench, frames), bench.fault.lead
    cures = search.cures(at_the_line, MOST_AT_A_LINE)
    # A cure on another line outweighs the trace, where a reference can confirm it.
    if not cures and lead.severity == "wrong" and (not suspect or lead.probe == AgainstReference()):
        cures = search.cures(statements_behind(trace), MOST_RUNS // (3 if suspect else 1))
    if cures:
        yield _with_cures(located, Blame(frames, ran, cures))


def _with_cures(located: Located, blame: Blame) -> Located:
    frames, cures = blame.frames, blame.likeliest()
    code = cures[0].statement.code
    patch = cures[0].as_patch(frames.file(code))
    lines = list(dict.fromkeys(frames.line(p) for each in cures for p in blame.places(each)))
    if frames.trace.raised_in or located.line in lines:
        return replace(located, patch=patch)
    if frames.is_shared(code) and not frames.reads_an_input(code):
        return located  # Its caller may have picked the wrong helper, and others need this one.
    return (
        Located(lines[0], patch=patch)
        if len(lines) == 1
        else Located(tied_lines=lines, patch=patch)
    )

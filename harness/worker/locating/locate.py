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
from rlparity.worker.locating.source import Edit, statements_that_ran
from rlparity.worker.locating.suspects import suspect_of
from rlparity.worker.locating.trace import Trace, traced
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.targets.subject import Subject


@dataclass(frozen=True)
class Located:
    line: Line | None = None
    inner_line: Line | None = None
    tied_lines: list[Line] = field(default_factory=list)
    patch: str | None = None
    texts: dict[tuple[str, int, int], str] = field(default_factory=dict)
    """The patch's, by the positions of their statements."""


def edit_of(located: Located, subject: Subject, shown: Mismatch) -> tuple[Edit, Trace] | None:
    """What a fork found, for use in this process. None if the witness does not run its lines."""
    if not located.texts:
        return None
    trace = traced(subject, shown.exhibits[-1][1].call, shown.output)
    ran = {each.position: each for each in statements_that_ran(trace)}
    if located.texts.keys() - ran.keys():
        return None
    return Edit({ran[position]: text for position, text in located.texts.items()}), trace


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
    texts = {statement.position: text for statement, text in cures[0].texts.items()}
    patched = Located(patch=cures[0].as_patch(frames.file(code)), texts=texts)
    lines = list(dict.fromkeys(frames.line(p) for each in cures for p in blame.places(each)))
    if frames.trace.raised_in or located.line in lines:
        return replace(patched, line=located.line, inner_line=located.inner_line)
    if frames.is_shared(code) and not frames.reads_an_input(code):
        return located  # Its caller may have picked the wrong helper, and others need this one.
    return replace(patched, tied_lines=lines) if lines[1:] else replace(patched, line=lines[0])

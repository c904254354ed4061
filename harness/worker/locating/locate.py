"""From a fault to its line and a patch. A wrong line is worse than none."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rlparity.model.findings import Line
from rlparity.worker.checks.empty import Empty
from rlparity.worker.checks.padding import Repadded
from rlparity.worker.checks.poison import Poisoned
from rlparity.worker.checks.purity import Unmodified
from rlparity.worker.checks.split import InParts
from rlparity.worker.checks.ties import Ties
from rlparity.worker.locating import origins
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.locating.editing import MOST_AT_A_LINE, EditSearch, statements_behind
from rlparity.worker.locating.lines import Frames
from rlparity.worker.locating.padding import where_padding_enters
from rlparity.worker.locating.source import Edit, statements_that_ran
from rlparity.worker.locating.splitting import where_the_split_enters
from rlparity.worker.locating.trace import Operation, Place, Trace, traced
from rlparity.worker.probes.probe import Mismatch

FILLERS = (-9.0, 3.0)
"""On both sides of any clip, which would otherwise seem to ignore them."""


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
    places = _from_the_trace(bench, shown, frames)
    located = Located(*map(frames.line, places))
    yield located
    search, suspects = EditSearch(bench, trace), {*places[:1], *trace.raised_in}
    at_the_line = [each for each in statements_that_ran(trace) if suspects & set(each.places)]
    cures = search.cures(at_the_line, MOST_AT_A_LINE)
    if not places and bench.fault.lead.severity == "wrong":
        cures = search.cures(statements_behind(trace))
    if cures:
        yield _with_cures(located, _likeliest(cures, frames), frames)


def _likeliest(cures: list[Edit], frames: Frames) -> list[Edit]:
    """A fault can be made up for further on: in a helper that others use, or by a minus."""
    cures = [each for each in cures if not frames.is_shared(each.statement.code)] or cures
    cures = [each for each in cures if not each.turns_a_sign] or cures
    return [each for each in cures if frames.is_declared(each.statement.code)] or cures


def _with_cures(located: Located, cures: list[Edit], frames: Frames) -> Located:
    lines, code = [frames.line(each.place) for each in cures], cures[0].statement.code
    patch = cures[0].as_patch(lines[0].file)
    if frames.trace.raised_in:
        return replace(located, patch=patch)
    if located.line in lines:
        return replace(located, patch=cures[lines.index(located.line)].as_patch(located.line.file))
    if frames.is_shared(code) and not frames.reads_an_input(code):
        return located  # Its caller may have picked the wrong helper, and others need this one.
    if len(cures) == 1:
        return Located(lines[0], patch=patch)
    return Located(tied_lines=lines, patch=patch)


def _from_the_trace(bench: Bench, shown: Mismatch, frames: Frames) -> list[Place]:
    """The line; and then the one inside a helper, if other callers share its fault."""
    trace = frames.trace
    if shown.aspect == "exception":
        return [frames.declared(trace.raised_in)] if trace.raised_below else [*trace.raised_in[-1:]]
    if shown.aspect == "input":
        writes = (each.stack for each in trace.operations if each.overwrites_input)
        return list(next(writes, ())[-1:])
    if isinstance(shown.probe, Poisoned):
        origin = _of_poison(shown, shown.probe.field, trace)
        return [frames.with_the_mask(origin.stack)] if origin and origin.stack else []
    if shown.exhibits[-1][1].is_broken(shown.output):
        if not (origin := origins.of_non_finite(trace)) or not origin.stack:
            return []
        return [
            frames.with_the_mask(origin.stack) if shown.check == Empty.check else origin.stack[-1]
        ]
    if shown.check == Ties.check:
        origin = origins.of_amplified_rounding(trace)
        return list(origin.stack[-1:]) if origin else []
    # Two calls of a target with state differ anyway.
    for failure in bench.failures * (Unmodified.check not in bench.fault.checks):
        if failure.check == InParts.check == bench.fault.checks[0]:
            return where_the_split_enters(failure, frames, bench.fault.causes)
        if isinstance(failure.probe, Repadded):
            plain, padded = (
                traced(bench.subject, s.call, shown.output) for _, s in failure.exhibits
            )
            if (origin := where_padding_enters(plain, padded)) and origin.stack:
                both = [Frames(bench.subject, each) for each in (plain, padded)]
                place = both[0].with_the_mask(origin.stack)
                masks = zip(both, (seen.call.mask for _, seen in failure.exhibits), strict=True)
                return [] if any(f.has_another_mask(place, mask) for f, mask in masks) else [place]
    return []


def _of_poison(shown: Mismatch, name: str, poisoned: Trace) -> Operation | None:
    trial = shown.trial()
    cases = (trial.transform.with_filler(trial.case, name, filler) for filler in FILLERS)
    return origins.of_poison(
        poisoned, [traced(trial.subject, c.call(), shown.output) for c in cases]
    )

"""The line that traces alone point to, by the kind of fault."""

from rlparity.worker.checks.empty import Empty
from rlparity.worker.checks.padding import Repadded
from rlparity.worker.checks.poison import Poisoned
from rlparity.worker.checks.purity import Unmodified
from rlparity.worker.checks.split import InParts
from rlparity.worker.checks.ties import Ties
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.locating import origins
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.locating.lines import Frames, Suspect
from rlparity.worker.locating.padding import where_padding_enters
from rlparity.worker.locating.splitting import where_the_split_enters
from rlparity.worker.locating.trace import Operation, Trace, traced
from rlparity.worker.probes.probe import Mismatch

FILLERS = (-9.0, 3.0)
"""On both sides of any clip, which would otherwise seem to ignore them."""


def suspect_of(bench: Bench, frames: Frames) -> Suspect | None:
    shown, trace = bench.failures[0], frames.trace
    if shown.aspect == "exception":
        if not (stack := trace.raised_in):
            return None
        return Suspect(frames.declared(stack) if trace.raised_below else stack[-1])
    if shown.aspect == "input":
        origin = next((each for each in trace.operations if each.overwrites_input), None)
    elif isinstance(shown.probe, Poisoned):
        origin = _of_poison(shown, shown.probe.field, trace)
    elif shown.exhibits[-1][1].is_broken(shown.output):
        origin = origins.of_non_finite(trace)
    elif shown.check == Ties.check:
        origin = origins.of_amplified_rounding(trace)
    else:
        return _of_a_law(bench, frames)
    if origin is None or not origin.stack:
        return None
    is_of_the_mask = shown.check in (Poisoned.check, Empty.check)
    return Suspect(frames.with_the_mask(origin.stack) if is_of_the_mask else origin.stack[-1])


def _of_a_law(bench: Bench, frames: Frames) -> Suspect | None:
    fault = bench.fault
    if Unmodified.check in fault.checks:
        return None  # Two calls of a target with state differ anyway.
    for failure in bench.failures:
        if failure.check == InParts.check == fault.checks[0]:
            return where_the_split_enters(failure, frames, fault.causes)
        if isinstance(failure.probe, Repadded) and not _shows_unpadded(bench):
            calls = [seen.call for _, seen in failure.exhibits]
            both = [Frames(bench.subject, traced(bench.subject, c, failure.output)) for c in calls]
            if (origin := where_padding_enters(both[0].trace, both[1].trace)) and origin.stack:
                place = both[0].with_the_mask(origin.stack)
                if any(f.has_another_mask(place, c.mask) for f, c in zip(both, calls, strict=True)):
                    return None
                return Suspect(place, None, "div" in origin.name and place == origin.stack[-1])
    return None


def _shows_unpadded(bench: Bench) -> bool:
    """Then it has another origin."""
    against = (each for each in bench.failures if each.probe == AgainstReference())
    return any(bench.fault.shown(each, bench.unpadded) for each in against)


def _of_poison(shown: Mismatch, name: str, poisoned: Trace) -> Operation | None:
    trial = shown.trial()
    cases = (trial.transform.with_filler(trial.case, name, filler) for filler in FILLERS)
    return origins.of_poison(
        poisoned, [traced(trial.subject, c.call(), shown.output) for c in cases]
    )

"""Where a call in micro-batches parts from the whole batch's."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from torch import Tensor

from rlparity.causes.cause import Explanation
from rlparity.causes.scale import StatisticsByMicroBatch
from rlparity.families.case import Measurement
from rlparity.worker.locating.lines import Frames, Suspect
from rlparity.worker.locating.trace import Intervention, Operation, Place, Trace, traced
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.differ import differ

Site = tuple[str, tuple[Place, ...]]
_SCALINGS = {"mul", "mul_", "div", "div_", "__rdiv__", "true_divide", "divide", "multiply"}


def where_the_split_enters(
    failure: Mismatch, frames: Frames, causes: Explanation
) -> Suspect | None:
    """A line whose factors, made the whole batch's, make the calls agree; and the helper's."""
    trial, output = failure.trial(), failure.output
    calls = [seen.call for _, seen in failure.exhibits]
    whole, in_parts = (traced(trial.subject, call, output) for call in calls)
    wanted, scalings = trial.base.outputs[output], _local_scalings(whole, in_parts)
    by_line: dict[tuple[str, int], dict[Site, Operation]] = defaultdict(dict)
    for site, operation in scalings.items():
        place = frames.declared(operation.stack)
        by_line[place.code.co_filename, place.number][site] = operation

    def mended(sites: dict[Site, Operation]) -> Measurement | None:
        seen = traced(trial.subject, calls[1], output, _as_in_the_whole(sites)).seen
        return seen.outputs.get(output) if seen else None

    def agrees(seen: Measurement | None) -> bool:
        return seen is not None and not differ(trial, output, wanted, seen)

    results = [(sites, mended(sites)) for sites in by_line.values()]
    found = [sites for sites, seen in results if agrees(seen)]
    if not found and not agrees(mended(scalings)):
        # The rest of the weight is then given elsewhere, as by a trainer that is not the target's.
        turns = not wanted.is_parallel_to(mended({}))
        found = [sites for sites, seen in results if turns and wanted.is_parallel_to(seen)]
        # Nothing confirms a statistic, so the diagnosis has to speak of one.
        may_be_one = not found and causes[-1:] == (StatisticsByMicroBatch(),)
        if may_be_one and (statistic := _local_statistic(whole, in_parts)):
            return Suspect(frames.with_the_mask(statistic.stack))
    if len(found) != 1:
        return None
    places = [frames.declared(stack) for _, stack in found[0]]
    inner = {stack[-1] for _, stack in found[0]} - set(places)
    divides = not inner and all("div" in name for name, _ in found[0])
    return Suspect(places[0], inner.pop() if len(inner) == 1 else None, divides)


def _local_scalings(whole: Trace, in_parts: Trace) -> dict[Site, Operation]:
    """The means and factors on the gradient's way that a micro-batch has of its own."""
    if whole.last is None or in_parts.last is None:
        return {}
    on_the_way = [
        trace.last.ancestry(lambda each: each.differentiable)
        for trace in (whole, in_parts)
        if trace.last
    ]
    found = {}
    for each in (each for each in whole.operations if each in on_the_way[0] and each.stack):
        factor = _factor(each)
        others = (_factor(other) for other in on_the_way[1] if other.site == each.site)
        if factor is not None and any(other not in (factor, None) for other in others):
            found[each.site] = each
    return found


def _local_statistic(whole: Trace, in_parts: Trace) -> Operation | None:
    """The first that spreads over the tokens a number which each micro-batch has of its own."""
    behind, found = whole.last.ancestry() if whole.last else set(), set()
    arithmetic = (each for each in behind if each.name in {*_SCALINGS, "add", "sub", "__rsub__"})
    for each in (each for each in arithmetic if each.stack and _number(each.result) is None):
        alike = [other for other in in_parts.operations if other.site == each.site]
        for index, operand in enumerate(each.operands):
            if isinstance(operand, Tensor) and operand.is_floating_point() and operand.numel() == 1:
                own = (_number(x) for other in alike for x in other.operands[index : index + 1])
                found |= {each} if any(x not in (None, float(operand)) for x in own) else set()
    return whole.first_in_one_function(found)


def _factor(operation: Operation) -> float | None:
    operands, result = operation.operands, operation.result
    if operation.name == "mean" and result is not None and isinstance(operands[0], Tensor):
        return operands[0].numel() / max(result.numel(), 1)
    if operation.name not in _SCALINGS or len(operands) != 2:
        return None
    live = [bool(parent and parent.differentiable) for parent in operation.parents]
    return _number(operands[live.index(False)]) if sum(live) == 1 else None


def _number(value: Any) -> float | None:
    is_one = value.numel() == 1 if isinstance(value, Tensor) else isinstance(value, int | float)
    return float(value) if is_one else None


def _as_in_the_whole(scalings: dict[Site, Operation]) -> Intervention:
    """Runs those operations with the whole batch's factors."""

    def run(
        name: str, stack: tuple[Place, ...], function: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        whole = scalings.get((name, stack))
        if whole is None or not any(getattr(each, "requires_grad", False) for each in args):
            return function(*args, **kwargs)
        if name == "mean":
            result = function(*args, **kwargs)
            return result * (args[0].numel() / result.numel() / _factor(whole))
        fixed = [
            not getattr(each, "requires_grad", False) and _number(each) is not None for each in args
        ]
        return function(
            *(w if f else x for x, w, f in zip(args, whole.operands, fixed, strict=True))
        )

    return run

"""The operation at which a NaN, an infinity or a rounding error starts to matter."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rlparity.worker.locating.trace import Operation, Trace, is_finite

AMPLIFIES = 100.0


def of_non_finite(trace: Trace) -> Operation | None:
    """Of those that reach the output or its gradient: a masked one may come earlier."""
    if trace.last is None:
        return None
    if is_finite(trace.last.result):
        return _in_the_backward_pass(trace)
    spoiled = trace.last.ancestry(lambda each: not is_finite(each.result))
    return _first(trace, lambda each: each in spoiled and all(map(is_finite, each.operands)))


def _in_the_backward_pass(trace: Trace) -> Operation | None:
    """The first to spoil a gradient that then reaches an input."""
    reaching: set[Operation] = set()
    origin = None
    for each in trace.operations:
        if each.emits_nan and (not each.stack or reaching.intersection(each.parents)):
            reaching.add(each)
            origin = origin if each.receives_nan else each
    return origin


def of_poison(poisoned: Trace, filled: Sequence[Trace]) -> Operation | None:
    """The one that removes any finite filler, as a product with the mask does, but not this one."""
    if poisoned.last is None or is_finite(poisoned.last.result):
        return of_non_finite(poisoned)
    sites = [[each.site for each in trace.operations] for trace in (poisoned, *filled)]
    if any(each != sites[0] for each in sites):
        return None
    alike = zip(poisoned.operations, *(trace.operations for trace in filled), strict=True)
    blind = {own for own, one, other in alike if _same(one.result, other.result)}
    spoiled = poisoned.last.ancestry(lambda each: not is_finite(each.result))
    return _first(poisoned, lambda each: each in spoiled and each in blind)


def of_amplified_rounding(trace: Trace) -> Operation | None:
    """The first division that makes a difference near 0 large."""

    def amplifies(each: Operation) -> bool:
        if (
            "div" not in each.name
            or each.result is None
            or not isinstance(each.operands[0], Tensor)
        ):
            return False
        return bool((each.result.abs() > AMPLIFIES * each.operands[0].abs()).any())

    found = set(filter(amplifies, trace.last.ancestry())) if trace.last else set()
    return trace.first_in_one_function(found)


def _first(trace: Trace, fits: Callable[[Operation], bool]) -> Operation | None:
    return next(filter(fits, trace.operations), None)


def _same(one: Tensor | None, other: Tensor | None) -> bool:
    return one is not None and other is not None and torch.equal(one, other)

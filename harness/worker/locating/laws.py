"""Where two calls that should agree part: one with more padding, or one in micro-batches."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rlparity.worker.locating.trace import Intervention, Operation, Place, Trace

Site = tuple[str, tuple[Place, ...]]
_SCALINGS = {"mul", "mul_", "div", "div_", "__rdiv__", "true_divide", "divide", "multiply"}


def where_padding_enters(plain: Trace, padded: Trace) -> Operation | None:
    """From the output back along what differs, to an operation whose operands all agree."""
    if not (plain.last and padded.last and plain.seen and padded.seen):
        return None
    masks = plain.seen.call.mask, padded.seen.call.mask
    start = _branch_at_which_they_part(plain, padded) or (plain.last, padded.last)
    if start[0].result is not None and _agree(start[0].result, start[1].result, masks) is not False:
        return None
    origins, left, visited = set(), [start], set()
    while left:
        one, other = left.pop()
        if one.site != other.site or len(one.operands) != len(other.operands):
            return None
        pairs = [pair for pair in enumerate(other.operands) if isinstance(pair[1], Tensor)]
        agree = {index: _agree(one.operands[index], theirs, masks) for index, theirs in pairs}
        differing = [index for index, same in agree.items() if same is False]
        if not differing and None in agree.values():
            return None
        origins |= set() if differing else {one}
        for index in differing:
            ours, theirs = one.parents[index], other.parents[index]
            if ours is None or theirs is None:
                return None
            left += [(ours, theirs)] * (ours not in visited)
            visited.add(ours)
    return _first_in_one_function(plain, origins)


def _first_in_one_function(trace: Trace, operations: set[Operation]) -> Operation | None:
    """Several may be at fault alike, as a mean and a std are."""
    if len({tuple(place.code for place in each.stack) for each in operations}) != 1:
        return None
    return next(each for each in trace.operations if each in operations)


def _branch_at_which_they_part(one: Trace, other: Trace) -> tuple[Operation, Operation] | None:
    """A Python `if` on a tensor that went another way in each."""
    own = ([each for each in trace.operations if each.stack] for trace in (one, other))
    last = None
    for ours, theirs in zip(*own, strict=False):
        if ours.site != theirs.site:
            is_a_branch = last and last[0].name == "__bool__"
            return last if is_a_branch else None
        last = ours, theirs
    return None


def _agree(one: Any, other: Any, masks: tuple[Tensor, Tensor]) -> bool | None:
    """On the valid slots. None if the two cannot be compared."""
    if not (isinstance(one, Tensor) and isinstance(other, Tensor)):
        return None
    for lead in (0, 1):  # An ensemble's members may come first.
        if all(
            x.shape[lead : lead + 2] == m.shape for x, m in zip((one, other), masks, strict=True)
        ):
            one, other = (
                x[(slice(None),) * lead + (m,)] for x, m in zip((one, other), masks, strict=True)
            )
            break
    if one.shape != other.shape:
        # In a layout of the target's own, padding can only be told if it is 0.
        one, other = (x[x != 0].sort().values for x in (one.double(), other.double()))
        return (one.shape == other.shape and torch.allclose(one, other, rtol=1e-5)) or None
    return torch.allclose(one.double(), other.double(), rtol=1e-5, atol=1e-9, equal_nan=True)


def local_scalings(whole: Trace, in_parts: Trace) -> dict[Site, Operation]:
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


def local_statistic(whole: Trace, in_parts: Trace) -> Operation | None:
    """The first that spreads over the tokens a number which each micro-batch has of its own."""
    behind, found = whole.last.ancestry() if whole.last else set(), set()
    for each in (each for each in behind if each.stack and _number(each.result) is None):
        alike = [other for other in in_parts.operations if other.site == each.site]
        for index, operand in enumerate(each.operands):
            if isinstance(operand, Tensor) and operand.is_floating_point() and operand.numel() == 1:
                own = (_number(x) for other in alike for x in other.operands[index : index + 1])
                found |= {each} if any(x not in (None, float(operand)) for x in own) else set()
    return _first_in_one_function(whole, found)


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


def as_in_the_whole(scalings: dict[Site, Operation]) -> Intervention:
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

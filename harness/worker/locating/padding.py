"""Where a call with more padding parts from one with less."""

from typing import Any

import torch
from torch import Tensor

from rlparity.worker.locating.trace import Operation, Trace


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
    return plain.first_in_one_function(origins)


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
    else:
        if (in_a_chunk := _agree_in_a_chunk(one, other, masks)) is not None:
            return in_a_chunk
    if one.shape != other.shape:
        # In a layout of the target's own, padding can only be told if it is 0.
        one, other = (x[x != 0].sort().values for x in (one.double(), other.double()))
        return (one.shape == other.shape and torch.allclose(one, other, rtol=1e-5)) or None
    return torch.allclose(one.double(), other.double(), rtol=1e-5, atol=1e-9, equal_nan=True)


def _agree_in_a_chunk(one: Tensor, other: Tensor, masks: tuple[Tensor, Tensor]) -> bool | None:
    """For code that takes a few rows at a time. None if these are not some rows of the batch."""
    widths = [each.shape[1:2] for each in (one, other, *masks)]
    if widths[:2] != widths[2:] or not len(one) == len(other) < len(masks[0]):
        return None
    starts = range(len(masks[0]) - len(one) + 1)
    chunks = [(masks[0][k : k + len(one)], masks[1][k : k + len(one)]) for k in starts]
    return any(_agree(one, other, each) for each in chunks if each[0].any())

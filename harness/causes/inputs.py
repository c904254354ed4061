"""Known faults in what a formula is fed: masks, groups, episodes and silent caps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from rlparity.causes.cause import Cause, Lookup
from rlparity.families.case import Call
from rlparity.references import Expected, Reference


class WrongMask(Cause):
    def mask(self, mask: Tensor) -> Tensor:
        raise NotImplementedError

    def field(self, name: str, lookup: Lookup) -> Tensor:
        return self.mask(lookup(name)) if name == "mask" else lookup(name)


class IgnoredMask(WrongMask):
    """Ignores the mask: padding and holes count as valid tokens."""

    def mask(self, mask: Tensor) -> Tensor:
        return torch.ones_like(mask)


class UnmaskedSum(IgnoredMask):
    """Sums over every slot, padding included, and divides by the valid tokens only."""

    def factor(self, call: Call) -> float:
        return call.mask.numel() / max(int(call.mask.sum()), 1)


class StatisticsOverPadding(IgnoredMask):
    """Masks only the final sum: the statistics taken before it count padding."""

    keeps_true_mask = "aggregate"


class IgnoredHoles(WrongMask):
    """Carries on through holes: masked slots between a row's tokens count as valid."""

    def mask(self, mask: Tensor) -> Tensor:
        return (mask.cumsum(1) > 0) & (mask.flip(1).cumsum(1) > 0).flip(1)


class AssumedRightPadding(WrongMask):
    """Takes each row's first slots for its tokens: it assumes right padding and no holes."""

    def mask(self, mask: Tensor) -> Tensor:
        return torch.arange(mask.shape[1]) < mask.sum(1, keepdim=True)


class ShiftedMask(WrongMask):
    by: int
    wraps: bool

    def mask(self, mask: Tensor) -> Tensor:
        mask = mask.roll(self.by, 1)
        if not self.wraps:
            mask[:, 0 if self.by > 0 else -1] = False
        return mask

    def sentence(self, claimed: Reference | None) -> str:
        return f"Uses the mask shifted by one slot to the {'right' if self.by > 0 else 'left'}."


class DroppedColumn(WrongMask):
    column: int

    def mask(self, mask: Tensor) -> Tensor:
        mask = mask.clone()
        mask[:, self.column] = False
        return mask

    def sentence(self, claimed: Reference | None) -> str:
        return f"Leaves out the {'first' if self.column == 0 else 'last'} slot of every row."


class StepsThroughHoles(Cause):
    """Treats masked slots as steps: it discounts and bootstraps across a hole."""

    keeps_true_mask = "statistics"

    zeroed: str
    """The fields that are 0 in masked slots, separated by spaces; or "all"."""
    past_the_end: bool

    def field(self, name: str, lookup: Lookup) -> Tensor:
        mask = lookup("mask")
        if name == "mask":
            return (mask.flip(1).cumsum(1) > 0).flip(1) | self.past_the_end
        tensor = lookup(name)
        with_all = self.zeroed == "all" and tensor.shape == mask.shape
        return tensor * mask if with_all or name in self.zeroed.split() else tensor


class PaddedOnTheOtherSide(Cause):
    name: str

    def field(self, name: str, lookup: Lookup) -> Tensor:
        if name != self.name:
            return lookup(name)
        mask = lookup("mask")
        slots = torch.arange(mask.shape[1])
        ends = (mask * (slots + 1)).amax(1, keepdim=True)
        source = slots + ends.max() - ends
        moved = lookup(name).gather(1, source.clamp(max=mask.shape[1] - 1))
        return torch.where(source < ends, moved, 0.0)

    def sentence(self, claimed: Reference | None) -> str:
        return (
            f"Pads {self.name} on the right and the tokens on the left: "
            "in a shorter row each token gets a later one's, or 0."
        )


class ContiguousGroups(Cause):
    how: str

    def field(self, name: str, lookup: Lookup) -> Tensor:
        group = lookup(name)
        if name != "group":
            return group
        if self.how == "runs":
            runs: Tensor = group.unique_consecutive(return_inverse=True)[1]
            return runs
        if self.how == "one":
            return torch.zeros_like(group)
        return torch.arange(len(group)) * len(group.unique()) // len(group)

    def sentence(self, claimed: Reference | None) -> str:
        return {
            "runs": "Takes groups as contiguous: a change of id starts a new group.",
            "blocks": "Takes groups as contiguous blocks of equal size, whatever their ids.",
            "one": "Ignores the groups: statistics are taken over the whole batch.",
        }[self.how]


class SwappedField(Cause):
    name: str
    reads: str

    def field(self, name: str, lookup: Lookup) -> Tensor:
        return lookup(self.reads).detach() if name == self.name else lookup(name)

    def sentence(self, claimed: Reference | None) -> str:
        if self.name == "terminated":
            return "Treats a truncated episode as terminated: it does not bootstrap at the cut."
        if self.name == "done":
            return "Carries on across a truncation, into the next episode."
        return f"Reads {self.reads} where the formula has {self.name}."


class IgnoredFlag(Cause):
    name: str

    def field(self, name: str, lookup: Lookup) -> Tensor:
        return torch.zeros_like(lookup(name)) if name == self.name else lookup(name)

    def sentence(self, claimed: Reference | None) -> str:
        return f"Ignores `{self.name}`: it bootstraps across an episode's end."


class ReversedLogRatio(Cause):
    anchor: str

    def field(self, name: str, lookup: Lookup) -> Tensor:
        if name != self.anchor:
            return lookup(name)
        return 2 * lookup("logp") - lookup(name)

    def sentence(self, claimed: Reference | None) -> str:
        return f"Takes the log-ratio the wrong way round: {self.anchor} − logp."


class CappedLogRatio(Cause):
    anchor: str
    side: str
    at: float

    def field(self, name: str, lookup: Lookup) -> Tensor:
        if name != self.anchor:
            return lookup(name)
        return lookup("logp") - _capped(lookup("logp") - lookup(name), self.side, self.at)

    def sentence(self, claimed: Reference | None) -> str:
        return _caps(f"logp − {self.anchor}", self.side, self.at)


class CappedField(Cause):
    name: str
    at: float

    def field(self, name: str, lookup: Lookup) -> Tensor:
        capped = name in self.name.split(" and ")
        return _capped(lookup(name), "both", self.at) if capped else lookup(name)

    def sentence(self, claimed: Reference | None) -> str:
        return _caps(self.name, "below" if "logp" in self.name and self.at else "both", self.at)


class CappedTerms(Cause):
    side: str
    at: float

    def terms(self, terms: Tensor) -> Tensor:
        return _capped(terms, self.side, self.at)

    def sentence(self, claimed: Reference | None) -> str:
        return _caps("each token's term", self.side, self.at)


class CappedResult(Cause):
    at: float

    def result(self, expected: Expected) -> Expected:
        return replace(expected, value=_capped(expected.value, "both", self.at))

    def sentence(self, claimed: Reference | None) -> str:
        return _caps("its result", "both", self.at)


def _capped(x: Tensor, side: str, at: float) -> Tensor:
    return x.clamp(None if side == "above" else -at, None if side == "below" else at)


def _caps(what: str, side: str, at: float) -> str:
    if not at:
        wherever = {"both": "", "above": " where it is positive", "below": " where it is negative"}
        return f"Takes {what} as 0{wherever[side]}."
    sign = {"both": "±", "above": "", "below": "−"}[side]
    return f"Silently caps {what} at {sign}{at:g}."


MASKS: list[Cause] = [IgnoredMask(), UnmaskedSum(), IgnoredHoles(), AssumedRightPadding()]
MASKS += [ShiftedMask(by, wraps) for by in (1, -1) for wraps in (False, True)]
MASKS += [DroppedColumn(0), DroppedColumn(-1), StatisticsOverPadding()]
HOLES: list[Cause] = [
    StepsThroughHoles(zeroed, past_the_end)
    for zeroed in ("all", "token_rewards", "values", "")
    for past_the_end in (False, True)
]


def input_causes(read: frozenset[str], available: frozenset[str]) -> list[Cause]:
    """Those that touch a field which the reference reads."""
    causes: list[Cause] = []
    if "group" in read:
        causes += [ContiguousGroups(how) for how in ("runs", "blocks", "one")]
    swaps = [("old_logp", "ref_logp"), ("ref_logp", "old_logp"), ("old_logp", "logp")]
    swaps += [("terminated", "done"), ("done", "terminated")]
    causes += [
        SwappedField(name, other) for name, other in swaps if name in read and other in available
    ]
    causes += [PaddedOnTheOtherSide(k) for k in ("advantages", *anchors(read)) if k in read]
    causes += [IgnoredFlag(name) for name in ("terminated", "done") if name in read]
    causes += [ReversedLogRatio(anchor) for anchor in anchors(read)]
    return causes


def anchors(read: frozenset[str]) -> list[str]:
    return [name for name in ("old_logp", "ref_logp") if {name, "logp"} <= read]


def caps(read: frozenset[str]) -> list[Callable[[float], Cause]]:
    """Causes with one number to fit."""
    sides = ("both", "above", "below")
    fitted: list[Callable[[float], Cause]] = [
        partial(CappedLogRatio, anchor, side) for anchor in anchors(read) for side in sides
    ]
    fitted += [partial(CappedTerms, side) for side in sides]
    names = sorted(read & {"advantages", "rewards", "token_rewards", "logp"})
    names += [f"logp and {anchor}" for anchor in anchors(read)]
    return [*fitted, *(partial(CappedField, name) for name in names), CappedResult]

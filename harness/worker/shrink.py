"""A greedy search for the smallest, plainest case that still fails."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch

from rlparity.families import Domain, Family
from rlparity.worker.case import Case

ATTEMPTS = 150
"""Enough to halve the largest batch down to one token several times over."""


class Shrinker:
    def __init__(
        self, case: Case, family: Family, domain: Domain, fails: Callable[[Case], bool]
    ) -> None:
        self.case, self.family, self.domain, self.fails = case, family, domain, fails
        self.attempts = 0

    def shrink(self, probe: str) -> Case:
        self._smaller()
        if self.case.mask.numel() > 2 and self._take(self._packed()):
            self._smaller()
        if probe == "padding":
            pads = [(0, 1), (1, 0), (0, 0), (0, 2)]
            self._take(replace(self.case, pad=pad) for pad in pads if sum(pad) < sum(self.case.pad))
        if probe == "split":
            self._take(self._simpler_splits())
        self._take(self._rounded(decimals) for decimals in (1, 2, 4))
        return self.case

    def _smaller(self) -> None:
        while True:
            size = self.case.mask.numel()
            while self._take(self._fewer_rows()):
                pass
            while self._take(self._fewer_columns()):
                pass
            if min(self.case.mask.shape) > 2:
                self._take(self._corners())
            if self.case.mask.numel() in (size, 1):
                return

    def _take(self, candidates: Iterator[Case]) -> bool:
        for candidate in candidates:
            if self.attempts >= ATTEMPTS:
                return False
            if self.domain.admits(candidate.tensors):
                self.attempts += 1
                if self.fails(candidate):
                    self.case = candidate
                    return True
        return False

    def _fewer_rows(self) -> Iterator[Case]:
        units = self.domain.units(self.case.tensors)
        for kept in _subsets(len(units)):
            yield self.case.keeping_rows(self.family, [row for k in kept for row in units[k]])
        if self.domain.groups != "any" and not self.domain.pairs:
            for dropped in range(max(map(len, units))):
                rows = [row for unit in units for k, row in enumerate(unit) if k != dropped]
                if rows:
                    yield self.case.keeping_rows(self.family, rows)

    def _fewer_columns(self) -> Iterator[Case]:
        for kept in _subsets(self.case.mask.shape[1]):
            yield self.case.keeping_columns(self.family, kept)

    def _corners(self) -> Iterator[Case]:
        """Some faults need as many rows as columns, so both must go at once."""
        for size in range(2, min(*self.case.mask.shape, 4)):
            kept = list(range(size))
            yield self.case.keeping_rows(self.family, kept).keeping_columns(self.family, kept)

    def _packed(self) -> Iterator[Case]:
        """Each row's tokens moved to its start, so that rows can share their columns."""
        order = (~self.case.mask).byte().argsort(dim=1, stable=True)
        if not torch.equal(self.case.mask.gather(1, order), self.case.mask):
            rows = torch.arange(len(order))[:, None]
            slots = [name for name in self.case.tensors if self.family.axis(name) == "slot"]
            yield self.case.having(**{name: self.case.tensors[name][rows, order] for name in slots})

    def _simpler_splits(self) -> Iterator[Case]:
        parts = [part for rank in self.case.split for part in rank]
        if len(parts) > 2:
            rest = [row for part in parts[1:] for row in part]
            yield replace(self.case, split=[[parts[0], rest]])
        if len(self.case.split) > 1:
            yield replace(self.case, split=[parts])

    def _rounded(self, decimals: int) -> Case:
        tensors = dict(self.case.tensors)
        for name, tensor in tensors.items():
            if name == "group":
                tensors[name] = tensor.unique(return_inverse=True)[1]
            elif tensor.is_floating_point():
                tensors[name] = tensor.double().round(decimals=decimals).to(tensor.dtype) + 0.0
        return replace(self.case, tensors=tensors)


def _subsets(count: int) -> Iterator[list[int]]:
    """Proper subsets of range(count): the smallest first, since most faults need very little."""
    everything = list(range(count))
    tried = {tuple(everything), ()}
    subsets = [everything[:1], everything[-1:], everything[:2], everything[-2:]]
    size = count
    while size > max(1, count // 16):
        size = (size + 1) // 2
        subsets += [everything[:k] + everything[k + size :] for k in range(0, count, size)][::-1]
    for subset in subsets:
        if tuple(subset) not in tried:
            tried.add(tuple(subset))
            yield subset

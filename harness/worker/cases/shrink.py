"""A greedy search for the smallest, plainest case that still fails."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

import torch

from rlparity.families.case import Case
from rlparity.families.transformations import Transformations

ROUNDS_FOR_A_SAVED_BATCH = 4
LONG_HISTORY = 16


def shrink(
    case: Case,
    transform: Transformations,
    fails: Callable[[Case], bool],
    plainer: Callable[[Case], Iterable[Case]] = lambda _: (),
) -> Case:
    """`plainer` offers what only one check can simplify, such as the split; the best first."""
    for _ in range(1 if case.origin is None else ROUNDS_FOR_A_SAVED_BATCH):
        shrinker = _Shrinker(case, transform, fails)
        size, case = case.mask.numel(), shrinker.run(plainer)
        if shrinker.attempts < transform.attempts or case.mask.numel() == size:
            break
    return case


class _Shrinker:
    def __init__(
        self, case: Case, transform: Transformations, fails: Callable[[Case], bool]
    ) -> None:
        self.case, self.transform, self.fails = case, transform, fails
        self.domain = transform.domain
        self.attempts = 0

    def run(self, plainer: Callable[[Case], Iterable[Case]]) -> Case:
        while self._take(self._fewer_steps()):
            pass
        self._smaller()
        packed = self.transform.packed(self.case)
        moved = packed.mask.numel() > 2 and not torch.equal(packed.mask, self.case.mask)
        if moved and self._take([packed]):
            self._smaller()
        self._take(plainer(self.case))
        self._take(self.transform.rounded(self.case, decimals) for decimals in (1, 2, 4))
        if len(self.case.earlier) > LONG_HISTORY:  # One batch again and again is read at a glance.
            self._take([replace(self.case, earlier=(self.case.tensors,) * len(self.case.earlier))])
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

    def _take(self, candidates: Iterable[Case]) -> bool:
        for candidate in candidates:
            if self.attempts >= self.transform.attempts:
                return False
            if self.domain.admits(candidate.tensors):
                self.attempts += 1
                if self.fails(candidate):
                    self.case = candidate
                    return True
        return False

    def _fewer_steps(self) -> Iterator[Case]:
        if earlier := self.case.earlier:
            # Each try repeats every step, so a long history is only halved.
            most = None if len(earlier) <= LONG_HISTORY else 6
            for kept in ([], *islice(_subsets(len(earlier)), most)):
                yield replace(self.case, earlier=tuple(earlier[step] for step in kept))

    def _fewer_rows(self) -> Iterator[Case]:
        units = self.domain.units(self.case.tensors)
        choices = [[row for k in kept for row in units[k]] for kept in _subsets(len(units))]
        if self.domain.groups != "any" and not self.domain.pairs:
            choices += [
                [row for unit in units for k, row in enumerate(unit) if k != dropped]
                for dropped in range(max(map(len, units)))
            ]
        return (self.transform.keeping_rows(self.case, rows) for rows in choices if rows)

    def _fewer_columns(self) -> Iterator[Case]:
        for kept in _subsets(self.case.mask.shape[1]):
            yield self.transform.keeping_columns(self.case, kept)

    def _corners(self) -> Iterator[Case]:
        """Some faults need as many rows as columns, so both must go at once."""
        for size in range(2, min(*self.case.mask.shape, 4)):
            kept = list(range(size))
            yield self.transform.keeping_columns(self.transform.keeping_rows(self.case, kept), kept)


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

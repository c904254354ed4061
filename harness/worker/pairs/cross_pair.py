"""Outputs of two unrelated targets side by side, each under its own settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from torch import Tensor

from rlparity.model.witness import Settings
from rlparity.worker.case import Case
from rlparity.worker.observe import Measurement, Observation
from rlparity.worker.pairs.pair import Pair, Shot
from rlparity.worker.pairs.side import Outline, Side, View
from rlparity.worker.trial import Trial


@dataclass(frozen=True)
class Wanted:
    """The output that is to be matched."""

    target: str
    side: Side
    output: str
    settings: Settings

    def outline(self) -> Outline:
        return self.side.outline()

    def see_all(self, asked: Sequence[tuple[Case, Sequence[View]]]) -> list[list[Observation]]:
        return self.side.see_all([(self.own(case), views) for case, views in asked])

    def own(self, case: Case) -> Case:
        return replace(case, settings=self.settings)


class CrossPair(Pair):
    """The wanted output is the old side's, and goes by the name of the new side's."""

    def __init__(self, wanted: Wanted, new: Side, output: str) -> None:
        super().__init__(cast(Side, wanted), new)
        self.wanted, self.output = wanted, output
        self.gradients_only = False

    def observations(
        self, shots: Sequence[Shot]
    ) -> Iterator[tuple[Shot, Trial, View, Observation, Observation]]:
        for shot, trial, view, old, new in super().observations(shots):
            theirs, ours = old.outputs.get(self.wanted.output), new.outputs.get(self.output)
            if theirs is not None and ours is not None:
                theirs = self._like_ours(trial.case, theirs, ours)
            yield shot, trial, view, self._only(old, theirs), self._only(new, ours)

    def _only(self, seen: Observation, measured: Measurement | None) -> Observation:
        return replace(seen, outputs={self.output: measured} if measured else {}, modified=())

    def _like_ours(self, case: Case, theirs: Measurement, ours: Measurement) -> Measurement:
        if self.gradients_only:
            return replace(theirs, value=ours.value)
        return replace(theirs, value=in_layout_of(ours, theirs, case))


def in_layout_of(ours: Measurement, theirs: Measurement, case: Case) -> Tensor:
    """One framework gives an advantage a row, and another repeats it on each token."""
    value, mask = theirs.value, case.mask
    if (value.dim(), ours.value.dim()) == (1, 2):
        return value[:, None].where(mask, 0)
    if (value.dim(), ours.value.dim()) == (2, 1):
        first = value.gather(1, mask.byte().argmax(1, keepdim=True))
        if value.equal(first.where(mask, 0)):
            return first[:, 0].where(mask.any(1), ours.value)
    return value

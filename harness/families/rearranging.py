"""Transformations that move a case's rows and slots, and leave its tokens' numbers alone."""

import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from rlparity.families.case import Case, Measurement, Variant, over_slots
from rlparity.families.domain import Domain
from rlparity.families.field import Field, Tensors, axis_of


@dataclass(frozen=True)
class Rearranging:
    """A case may hold only some of the fields, as a saved batch does."""

    fields: Mapping[str, Field]
    domain: Domain
    labels: ClassVar[frozenset[str]] = frozenset({"group"})
    """Integer fields in which only equality has a meaning."""

    def axis(self, name: str) -> str:
        return axis_of(self.fields, name)

    def rows_of(self, tensors: Tensors, rows: list[int]) -> Tensors:
        index = torch.tensor(rows)
        return {k: x if self.axis(k) == "shared" else x[index] for k, x in tensors.items()}

    def keeping_rows(self, case: Case, rows: list[int]) -> Case:
        position = {row: index for index, row in enumerate(rows)}
        ranks = [[[position[r] for r in part if r in position] for part in k] for k in case.split]
        return replace(
            case,
            tensors=self.rows_of(case.tensors, rows),
            split=[kept for rank in ranks if (kept := [part for part in rank if part])],
            origin=None if case.origin is None else case.origin[rows],
        )

    def keeping_columns(self, case: Case, columns: list[int]) -> Case:
        return self._slots_moved(case, lambda x: x[:, columns])

    def packed(self, case: Case) -> Case:
        """Each row's tokens moved to its start, so that rows can share their columns."""
        order = (~case.mask).byte().argsort(dim=1, stable=True)
        return self._slots_moved(case, lambda x: x[torch.arange(len(order))[:, None], order])

    def widened(self, case: Case, added: int) -> Case:
        """With masked slots on the right, which repeat each row's last."""
        wide = self._slots_moved(
            case, lambda x: torch.cat([x, x[:, -1:].repeat_interleave(added, 1)], 1)
        )
        return wide.having(mask=torch.nn.functional.pad(case.mask, (0, added)))

    def _slots_moved(self, case: Case, move: Callable[[Tensor], Tensor]) -> Case:
        slots = {name: move(x) for name, x in case.tensors.items() if self.axis(name) == "slot"}
        origin = None if case.origin is None else move(case.origin)
        return replace(case, tensors=case.tensors | slots, origin=origin)

    def without_empty_rows(self, case: Case) -> Case:
        """Each empty row gets one token; dropping the row could break up a group or a pair."""
        mask = case.mask.clone()
        mask[:, 0] |= ~mask.any(1)
        return case.having(mask=mask)

    def refilled(self, tensors: Tensors, generator: torch.Generator) -> Tensors:
        """New filler in every masked slot."""
        mask = tensors["mask"]
        if mask.all():
            return tensors
        filled = dict(tensors)
        for name in filter(self._has_filler, tensors):
            tensor = tensors[name]
            if tensor.is_floating_point():
                low, high = self.fields[name].filler
                filler = torch.empty_like(tensor).uniform_(low, high, generator=generator)
            else:
                order = torch.randperm(mask.numel(), generator=generator)
                filler = tensor.flatten(0, 1)[order].reshape(tensor.shape)
            filled[name] = torch.where(over_slots(mask, tensor), tensor, filler)
        return filled

    def _has_filler(self, name: str) -> bool:
        return name != "mask" and self.axis(name) == "slot" and not self.domain.follows_rows(name)

    def poisonable(self, case: Case, read: Collection[str]) -> list[str]:
        """The floating fields in whose masked slots any number may stand."""
        return [
            name
            for name, x in case.tensors.items()
            if name in read
            and x.is_floating_point()
            and self._has_filler(name)
            and self.fields[name].poison
        ]

    def with_filler(self, case: Case, name: str, filler: float) -> Case:
        tensor = case.tensors[name]
        return case.having(**{name: torch.where(over_slots(case.mask, tensor), tensor, filler)})

    def repadded(self, case: Case) -> Variant:
        """Wider, with the rows pushed to one side and with other filler."""
        left, right = case.pad if self.domain.padding == "any" else (0, sum(case.pad))
        mask = case.mask
        if self.domain.padding == "any" and case.seed % 3:
            mask = _flushed(mask) if case.seed % 3 == 1 else _flushed(mask.flip(1)).flip(1)
        mask = torch.nn.functional.pad(mask, (left, right))
        tensors = case.tensors | {"mask": mask}
        for name, narrow in case.tensors.items():
            if name != "mask" and self.axis(name) == "slot":
                tensors[name] = narrow[:, :1].expand(*mask.shape, *narrow.shape[2:]).clone()
                tensors[name][mask] = narrow[case.mask]
        tensors = self.refilled(tensors, torch.Generator().manual_seed(case.seed + 1))

        def back(wide: Tensor) -> Tensor:
            narrow = wide.new_zeros(*case.mask.shape, *wide.shape[2:])
            narrow[case.mask] = wide[mask]
            return narrow

        label = f"padded to {len(mask)}x{mask.shape[1]}"
        if not left + right:
            same = torch.equal(mask, case.mask)
            label = "with other filler" if same else "padded on the other side"
        call = case.having(**tensors).call()
        return Variant(label, call, partial(self._restored, ("slot",), back))

    def reordered(self, case: Case) -> Variant:
        """With its rows in another order and its groups under other labels."""
        chance, units = random.Random(case.seed), self.domain.units(case.tensors)
        order = chance.sample(units, len(units))
        if order == units:
            order.reverse()
        rows = [row for unit in order for row in (unit if self.domain.pairs else reversed(unit))]
        tensors, back = self.rows_of(case.tensors, rows), torch.tensor(rows).argsort()
        for name in self.labels & tensors.keys():
            tensors[name] = tensors[name].max() + 3 - tensors[name]
        restored = partial(self._restored, ("row", "slot"), lambda x: x[back])
        return Variant("with its rows reordered", case.having(**tensors).call(), restored, back)

    def _restored(
        self, axes: Collection[str], back: Callable[[Tensor], Tensor], measured: Measurement
    ) -> Measurement:
        value = measured.value
        return Measurement(
            back(value) if ("shared", "row", "slot")[value.dim()] in axes else value,
            {k: back(g) if self.axis(k) in axes else g for k, g in measured.gradients.items()},
        )


def _flushed(mask: Tensor) -> Tensor:
    """Each row moved left until its first token is in the first slot."""
    width = mask.shape[1]
    return mask.gather(1, (torch.arange(width) + mask.byte().argmax(1, keepdim=True)) % width)

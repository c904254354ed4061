"""The transformations under which a law says that nothing changes."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rlparity.families import Domain, Family
from rlparity.worker.case import Call, Case, over_slots, select_rows
from rlparity.worker.compare import PRECISIONS
from rlparity.worker.generate import follows_rows, refill
from rlparity.worker.observe import Measurement


@dataclass(frozen=True)
class Variant:
    label: str
    call: Call
    rows_back: Tensor | None = None
    slots_back: Callable[[Tensor], Tensor] | None = None

    def restored(self, measured: Measurement, family: Family) -> Measurement:
        """A measurement of this variant, in the layout of the case that it was made from."""
        if self.rows_back is None and self.slots_back is None:
            return measured
        value = self._back(measured.value, ("shared", "row", "slot")[measured.value.dim()])
        gradients = {k: self._back(g, family.axis(k)) for k, g in measured.gradients.items()}
        return Measurement(value, gradients)

    def _back(self, tensor: Tensor, axis: str) -> Tensor:
        if self.slots_back is not None and axis == "slot":
            tensor = self.slots_back(tensor)
        return tensor if self.rows_back is None or axis == "shared" else tensor[self.rows_back]


def repadded(case: Case, family: Family, domain: Domain) -> Variant:
    """Wider, with the rows pushed to one side and with other filler."""
    left, right = case.pad if domain.padding == "any" else (0, sum(case.pad))
    mask = case.mask
    if domain.padding == "any" and case.seed % 3:
        mask = _flushed(mask) if case.seed % 3 == 1 else _flushed(mask.flip(1)).flip(1)
    mask = torch.nn.functional.pad(mask, (left, right))
    tensors = {}
    for name in case.tensors:
        tensor = mask if name == "mask" else case.tensors[name]
        if name != "mask" and family.axis(name) == "slot":
            wide = tensor[:, :1].expand(*mask.shape, *tensor.shape[2:]).clone()
            wide[mask] = tensor[case.mask]
            tensor = wide
        tensors[name] = tensor
    tensors = refill(family, domain, tensors, torch.Generator().manual_seed(case.seed + 1))

    def back(wide: Tensor) -> Tensor:
        narrow = wide.new_zeros(*case.mask.shape, *wide.shape[2:])
        narrow[case.mask] = wide[mask]
        return narrow

    label = f"padded to {len(mask)}x{mask.shape[1]}"
    if not left + right:
        label = "with other filler" if torch.equal(mask, case.mask) else "padded on the other side"
    return Variant(label, Call(tensors, case.settings), slots_back=back)


def _flushed(mask: Tensor) -> Tensor:
    """Each row moved left until its first token is in the first slot."""
    width = mask.shape[1]
    return mask.gather(1, (torch.arange(width) + mask.byte().argmax(1, keepdim=True)) % width)


def reordered(case: Case, family: Family, domain: Domain) -> Variant:
    chance, units = random.Random(case.seed), domain.units(case.tensors)
    order = chance.sample(units, len(units))
    if order == units:
        order.reverse()
    rows = [row for unit in order for row in (unit if domain.pairs else reversed(unit))]
    tensors = select_rows(family, case.tensors, rows)
    if "group" in tensors:
        tensors["group"] = tensors["group"].max() + 3 - tensors["group"]
    return Variant(
        "with its rows reordered", Call(tensors, case.settings), torch.tensor(rows).argsort()
    )


def in_parts(case: Case) -> Variant:
    count, ranks = sum(map(len, case.split)), len(case.split)
    label = f"in {count} micro-batches" + (f" on {ranks} ranks" if ranks > 1 else "")
    return Variant(label, Call(case.tensors, case.settings, split=case.split))


def poisoned(case: Case, name: str, poison: float) -> Variant:
    tensor = case.tensors[name]
    tensors = case.tensors | {name: torch.where(over_slots(case.mask, tensor), tensor, poison)}
    return Variant(f"with {poison:g} in the masked slots of {name}", Call(tensors, case.settings))


def poisonable(case: Case, family: Family, domain: Domain, names: frozenset[str]) -> list[str]:
    return [
        name
        for name, tensor in case.tensors.items()
        if name in names
        and tensor.is_floating_point()
        and family.axis(name) == "slot"
        and family.by_name[name].poison
        and not follows_rows(domain, name)
    ]


def without_empty_rows(case: Case) -> Case:
    """Each empty row gets one token; dropping the row could break up a group or a pair."""
    mask = case.mask.clone()
    mask[:, 0] |= ~mask.any(1)
    return case.having(mask=mask)


def tamed(case: Case, family: Family) -> Case:
    """Every log-ratio cut down to at most 1, and each row's sum of them to 20."""
    anchors, most = {}, min(1.0, 20 / case.mask.shape[1])
    for spec in family.fields:
        if spec.ratio_to is not None:
            logp = case.tensors[spec.ratio_to]
            anchors[spec.name] = case.tensors[spec.name].clamp(logp - most, logp + most)
    return case.having(**anchors)


def nudged(case: Case, family: Family) -> Case:
    """Trained fields moved a little, off any edge on which a token happened to lie."""
    names = [spec.name for spec in family.fields if spec.role == "trained"]
    step = 10 * PRECISIONS[case.dtype].edge_band
    return case.having(**{name: case.tensors[name] - step for name in names})


def jittered(case: Case, draw: int = 0) -> Case:
    """Every float moved by a few units in its last place, to show how much rounding matters."""
    generator, eps = torch.Generator().manual_seed(case.seed + draw), torch.finfo(case.dtype).eps
    tensors = dict(case.tensors)
    for name, tensor in case.tensors.items():
        if tensor.is_floating_point():
            noise = torch.empty_like(tensor).uniform_(-4, 4, generator=generator)
            tensors[name] = tensor * (1 + eps * noise)
    return replace(case, tensors=tensors)

"""A user's saved batch as a case, if it fits the target."""

import json
import math
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from rlparity.families import Domain, Tensors
from rlparity.families.case import Case, cast_to
from rlparity.model.witness import Settings, Split
from rlparity.worker.targets.subject import Subject

MICRO_BATCHES = 4


class Unfit(Exception):
    """Why a target cannot run on a batch."""


class SavedBatch:
    """A folder that the host has laid out: one file of raw numbers a field."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        layout = json.loads((self._folder / "batch.json").read_text())
        self.name: str = layout["name"]
        self._fields = layout["fields"]
        self.had_non_finite_filler: bool = layout["replaced"]
        self.rows, self.width = self._fields["mask"]["shape"]

    def case(
        self,
        subject: Subject,
        names: Collection[str],
        settings: Settings,
        dtype: torch.dtype | None = None,
    ) -> Case:
        """With the mask and the named fields alone. Raises Unfit."""
        family, domain = subject.target.family, subject.domain
        ordered = [spec.name for spec in family.fields if spec.name in names]
        if missing := [name for name in ordered if name not in self._fields]:
            raise Unfit(f"the batch lacks {', '.join(missing)}")
        tensors = {name: self._mapped(name) for name in ("mask", *ordered)}
        if domain.padding == "none" and all(family.axis(name) == "row" for name in ordered):
            tensors["mask"] = torch.ones(self.rows, 1, dtype=torch.bool)  # It sees no token.
        floats = [tensor.dtype for tensor in tensors.values() if tensor.is_floating_point()]
        if not floats:
            raise Unfit("it reads none of the batch's numbers")
        if dtype is None:
            own = "float64" if torch.float64 in floats else "float32"
            dtype = getattr(torch, domain.dtype or own)
        tensors = cast_to(dtype, tensors)
        _require_admitted(domain, tensors)
        try:
            tensors = subject.transform.as_its_pipeline_gives(tensors)
        except ValueError as reason:
            raise Unfit(str(reason)) from None
        rows, width = tensors["mask"].shape
        origin = torch.arange(rows * self.width, dtype=torch.int32).view(rows, -1)[:, :width]
        pad, split = (0, max(1, width // 8)), _even_split(subject, tensors)
        # This seed also moves rows to the other side, and spares the batch the costlier probes.
        return Case(tensors, settings, pad, split, seed=2, origin=origin)

    def _mapped(self, name: str) -> Tensor:
        shape, dtype = self._fields[name]["shape"], getattr(torch, self._fields[name]["dtype"])
        path = str(self._folder / name)
        return torch.from_file(path, shared=False, size=math.prod(shape), dtype=dtype).view(shape)


def _require_admitted(domain: Domain, tensors: Tensors) -> None:
    if domain.max_width is not None and tensors["mask"].shape[1] > domain.max_width:
        raise Unfit(f"it is checked on at most {domain.max_width:,} columns")
    least = domain.min_group
    demands = {
        "it takes rows in pairs": Domain(pairs=domain.pairs),
        "it takes no mask, and the batch has padding": Domain(
            padding="none" if domain.padding == "none" else "any"
        ),
        "it takes padding on the right only": Domain(padding=domain.padding),
        "it takes no masked slot between a row's tokens": Domain(holes=domain.holes),
        "it takes no empty row": Domain(empty_rows=domain.empty_rows),
        f"it takes only groups of {least} or more rows": Domain(min_group=least),
        f"it takes only {domain.groups} groups, each in adjacent rows": domain,
    }
    for reason, demand in demands.items():
        if not demand.admits(tensors):
            raise Unfit(reason)


def _even_split(subject: Subject, tensors: Tensors) -> Split:
    units = subject.domain.units(tensors)
    count = min(MICRO_BATCHES, len(units))
    if subject.domain.equal_parts and len(units) % count:
        count = next(n for n in range(2, len(units) + 1) if len(units) % n == 0)
    cuts = [len(units) * index // count for index in range(count + 1)]
    parts = [[row for unit in units[start:stop] for row in unit] for start, stop in pairwise(cuts)]
    if subject.target.ranks and count % 2 == 0:
        return [parts[: count // 2], parts[count // 2 :]]
    return [parts]

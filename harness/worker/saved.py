"""A user's saved batch as a case: which fields a target needs of it, and whether it fits."""

import json
import math
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from rlparity.causes.cause import Explanation
from rlparity.families import Domain, Field, Tensors
from rlparity.model.witness import Settings, Split
from rlparity.references import Reference
from rlparity.worker.case import Case
from rlparity.worker.observe import Observation
from rlparity.worker.predict import Prediction
from rlparity.worker.probes import examine
from rlparity.worker.schedule import fixed_recipes
from rlparity.worker.shrink import ATTEMPTS, Shrinker
from rlparity.worker.suite import Subject
from rlparity.worker.trial import Examiner, Trial
from rlparity.worker.variants import Variant

MICRO_BATCHES = 4
MOST_PLACES = 256
_SHRINKING_ROUNDS = 4
_ORIGIN = "origin in the file"


class Unfit(Exception):
    """Why a target cannot run on a batch."""


class SavedBatch:
    """A folder that the host has laid out: one file of raw numbers a field."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        layout = json.loads((self._folder / "batch.json").read_text())
        self.name: str = layout["name"]
        self._fields = layout["fields"]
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
        tensors = {k: t.to(dtype) if t.is_floating_point() else t for k, t in tensors.items()}
        _require_admitted(domain, tensors)
        if domain.row_advantages and "advantages" in tensors:
            tensors["advantages"] = _by_row(tensors["advantages"], tensors["mask"])
        pad = (0, max(1, tensors["mask"].shape[1] // 8))
        # This seed also moves rows to the other side, and spares the batch the costlier probes.
        return Case(tensors, settings, pad, _even_split(subject, tensors), seed=2)

    def _mapped(self, name: str) -> Tensor:
        shape, dtype = self._fields[name]["shape"], getattr(torch, self._fields[name]["dtype"])
        path = str(self._folder / name)
        return torch.from_file(path, shared=False, size=math.prod(shape), dtype=dtype).view(shape)


def fields_needed(examiner: Examiner, settings: Settings) -> set[str]:
    """What the target and its references read under these settings, on a generated case."""
    subject, observer = examiner.subject, examiner.observe
    earlier, observer.read = observer.read, set()
    try:
        trial = examiner.trial(fixed_recipes(subject)[0], settings)
        list(examine(trial, thorough=False))
        names = set(observer.read)
    finally:
        observer.read |= earlier
    for output in subject.target.claims:
        if (predicted := trial.predicted(output)) is not None:
            names |= predicted.read
    if subject.domain.groups != "any" or subject.domain.min_group > 1:
        names.add("group")
    return names - {"mask"}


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


def _by_row(advantages: Tensor, mask: Tensor) -> Tensor:
    """Each row's one advantage in all its slots, as such a target's own pipeline gives it."""
    first = advantages.gather(1, mask.byte().argmax(1, keepdim=True))
    first = torch.where(mask.any(1, keepdim=True), first, 0)
    if ((advantages != first) & mask).any():
        raise Unfit("it takes one advantage a row, and the batch's vary along a row")
    return first.expand(mask.shape)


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


def batch_trial(examiner: Examiner, case: Case) -> Trial:
    """A trial of a case that has only some of its family's fields, and may be very large."""
    return _LeanTrial(_Narrowed(examiner, case.tensors), case)


class _Narrowed(Examiner):
    """Its family has only the given fields, so that no probe looks for another."""

    def __init__(self, whole: Examiner, names: Collection[str]) -> None:
        target = whole.subject.target
        fields = [
            spec if spec.ratio_to in names else replace(spec, ratio_to=None)
            for spec in target.family.fields
            if spec.name in names
        ]
        exempt = {**target.exempt, "poison": "a saved batch is judged with its own filler"}
        target = replace(target, family=replace(target.family, fields=fields), exempt=exempt)
        super().__init__(replace(whole.subject, target=target))
        self.observe, self._whole = whole.observe, whole

    def settled(
        self, reference: Reference, output: str, case: Case, causes: Explanation = ()
    ) -> Reference:
        return self._whole.settled(reference, output, case, causes)


class _LeanTrial(Trial):
    """Keeps only its latest variant, and its latest prediction with a cause or a variant."""

    def varied(
        self, key: str, make: Callable[[], Variant], may_refuse: bool = False
    ) -> tuple[Variant, Observation]:
        if key not in self._variants:
            self._variants.clear()
            self._related.clear()
        return super().varied(key, make, may_refuse)

    def related(self, key: str, make: Callable[[], Case]) -> Trial:
        if key not in self._related:
            self._related = {key: _LeanTrial(self.examiner, make())}
        return self._related[key]

    def predicted(
        self, output: str, causes: Explanation = (), variant: Variant | None = None
    ) -> Prediction | None:
        if variant is not None:
            return self.predicted_by(self.reference(output, causes), output, causes, variant)
        if (output, causes, "") not in self._predictions:
            self._predictions = {k: v for k, v in self._predictions.items() if not k[1]}
        return super().predicted(output, causes)


def shrunk(
    case: Case, subject: Subject, fails: Callable[[Case], bool], probe: str
) -> tuple[Case, list[int], list[list[int]]]:
    """The least of the case that still fails; its rows, and its tokens' places, in the file."""
    rows, width = case.mask.shape
    family = subject.target.family.having(Field(_ORIGIN, lambda draw: torch.empty(0)))
    marked = case.having(**{_ORIGIN: torch.arange(rows * width, dtype=torch.int32).view(rows, -1)})

    def plain(each: Case) -> Case:
        return replace(each, tensors={k: t for k, t in each.tensors.items() if k != _ORIGIN})

    for _ in range(_SHRINKING_ROUNDS):
        shrinker = Shrinker(marked, family, subject.domain, lambda each: fails(plain(each)))
        size, marked = marked.mask.numel(), shrinker.shrink(probe)
        if shrinker.attempts < ATTEMPTS or marked.mask.numel() == size:
            break
    origin = marked.tensors[_ORIGIN]
    places = origin[marked.mask].sort().values[:MOST_PLACES].tolist()
    kept_rows = sorted((origin[:, 0] // width).tolist())
    return plain(marked), kept_rows, [list(divmod(place, width)) for place in places]

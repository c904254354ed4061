"""A case in the form in which a witness holds it."""

from collections.abc import Collection

import torch

from rlparity.families import Tensors
from rlparity.families.case import Case
from rlparity.model.witness import Array, Settings, StoredCase
from rlparity.worker.sides.stored import from_array, to_array
from rlparity.worker.targets.subject import Subject


def to_arrays(tensors: Tensors, names: Collection[str]) -> dict[str, Array]:
    return {name: to_array(tensor) for name, tensor in tensors.items() if name in names}


def store_case(case: Case, names: Collection[str]) -> StoredCase:
    return StoredCase(
        batch=to_arrays(case.tensors, names),
        dtype=str(case.dtype).removeprefix("torch."),
        settings=case.settings,
        pad=list(case.pad),
        split=case.split,
        seed=case.seed,
        earlier=[to_arrays(tensors, names) for tensors in case.earlier],
    )


def restored_settings(subject: Subject, stored: Settings) -> Settings:
    """JSON holds an infinite number as text. It stays text only for an option of words."""
    settings = subject.overrides(stored)
    for name, value in settings.items():
        if value in ("inf", "-inf", "nan"):
            option = subject.target.options[name]
            if not any(isinstance(each, str) for each in (option.default, *option.values)):
                settings[name] = float(value)
    return subject.overrides(settings)


def restore_case(subject: Subject, stored: StoredCase) -> Case:
    """Fields that were not stored are drawn: another version may read more of them."""

    def restored(batch: dict[str, Array]) -> Tensors:
        mask, dtype = from_array(batch["mask"], torch.bool), getattr(torch, stored.dtype)
        drawn = subject.target.family.completed(subject.domain, {"mask": mask}, dtype, stored.seed)
        return {k: from_array(batch[k], x.dtype) if k in batch else x for k, x in drawn.items()}

    split = stored.split if subject.target.ranks else [[p for rank in stored.split for p in rank]]
    (left, right), settings = stored.pad, restored_settings(subject, stored.settings)
    earlier = tuple(map(restored, stored.earlier))
    return Case(restored(stored.batch), settings, (left, right), split, stored.seed, earlier)

"""Saving a batch from inside a training loop."""

import os
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from rlparity.model.batch_fields import FIELDS, FORMAT, FORMAT_KEY, meaning_of


def save_batch(path: str | os.PathLike[str], /, *sources: Any, **fields: Any) -> Path:
    """Write a batch for `rlparity check --batch`: as safetensors, or npz if `path` ends so.

    Of each source (a mapping, a TensorDict or a dataclass) only the fields that a check reads are
    saved, so token ids and text are not. A keyword replaces the sources' field of that meaning.
    """
    given = {name: value for name, value in fields.items() if value is not None}
    replaced = {meaning_of(name) for name in given} | {None}
    found = {
        name: value
        for source in sources
        for name, value in _entries(source)
        if meaning_of(name) not in replaced and value is not None
    }
    tensors = {name: _as_tensor(name, value) for name, value in (found | given).items()}
    if not any(map(meaning_of, tensors)):
        raise ValueError(f"save_batch was given no field that it knows: {', '.join(FIELDS)}")
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Every rank may write the same path, and a job may be killed while it writes.
    partial = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        partial.touch()
        usual = partial.stat().st_mode
        _write(partial, tensors)
        partial.chmod(usual)  # safetensors writes for its owner alone.
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path


def _write(path: Path, tensors: dict[str, Tensor]) -> None:
    if path.suffix != ".npz":
        save_file(tensors, path, metadata={FORMAT_KEY: str(FORMAT)})
        return
    arrays: dict[str, Any] = {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        for name, tensor in tensors.items()
    }
    np.savez(path, **arrays)


def _has_entries(value: Any) -> bool:
    return isinstance(value, Mapping) or is_dataclass(value)


def _entries(source: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if not _has_entries(source):
        raise TypeError(
            "save_batch takes mappings, TensorDicts, dataclasses and keywords such as logp=..., "
            f"not {type(source).__name__}"
        )
    if isinstance(source, Mapping):
        items = list(source.items())
    else:
        items = [(each.name, getattr(source, each.name, None)) for each in dataclass_fields(source)]
    for key, value in items:
        name = prefix + (".".join(key) if isinstance(key, tuple) else str(key))
        # A TensorDict wraps a list of strings in a dataclass, or in a stack that is a mapping.
        if meaning_of(name) == "group" and hasattr(value, "tolist"):
            yield name, value.tolist()
        elif _has_entries(value):
            yield from _entries(value, f"{name}.")
        else:
            yield name, value


def _as_tensor(name: str, value: Any) -> Tensor:
    try:
        if meaning_of(name) == "group":
            labels = value.tolist() if hasattr(value, "tolist") else list(value)
            if any(isinstance(label, str | bytes) for label in labels):
                numbers = {label: index for index, label in enumerate(dict.fromkeys(labels))}
                labels = [numbers[label] for label in labels]
            return torch.tensor(labels)
        if isinstance(value, Tensor) and value.is_nested:
            value = value.detach().unbind()
        if isinstance(value, list | tuple):
            rows = [torch.as_tensor(row).detach().cpu() for row in value]
            if rows and rows[0].dim():
                return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
            return torch.stack(rows)
        # A copy, since safetensors refuses two fields that share their memory.
        tensor = torch.as_tensor(value).detach()
        return tensor.to("cpu", copy=True).contiguous()
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"save_batch cannot make a tensor of {name}: {error}") from error

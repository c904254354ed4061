"""A dictionary in the place of TransferQueue, through which the V1 trainer passes every batch."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from rlparity.adapters.hardware.flash_attention import module
from rlparity.adapters.hardware.verl_cluster import future

STAND_IN = "TransferQueue and the replay buffer: rows are kept in memory, and all are sampled"
ROWS: dict[str, dict[str, Any]] = {}
TAGS: dict[str, dict[str, Any]] = {}


@dataclass
class KVBatchMeta:
    keys: list[str]
    tags: list[dict[str, Any]]
    partition_id: str = "train"
    fields: list[str] | None = None
    extra_info: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.keys)

    def reorder(self, indexes: list[int]) -> None:
        self.keys, self.tags = [self.keys[k] for k in indexes], [self.tags[k] for k in indexes]


def install() -> None:
    async def async_kv_batch_put(**given: Any) -> KVBatchMeta:
        return kv_batch_put(**given)

    module(
        "transfer_queue",
        KVBatchMeta=KVBatchMeta,
        BatchMeta=type("BatchMeta", (), {}),
        kv_batch_put=kv_batch_put,
        kv_batch_get=kv_batch_get,
        async_kv_batch_put=async_kv_batch_put,
    )


def clear() -> None:
    ROWS.clear()
    TAGS.clear()


def meta_of(keys: list[str]) -> KVBatchMeta:
    return KVBatchMeta(list(keys), [TAGS[key] for key in keys])


def kv_batch_put(keys: list[str], fields: Any, tags: Any = None, **_: Any) -> KVBatchMeta:
    TAGS.update(zip(keys, tags or (), strict=bool(tags)))
    for name, column in fields.items():
        values = column.unbind() if torch.is_tensor(column) else column.tolist()
        for key, value in zip(keys, values, strict=True):
            ROWS.setdefault(key, {})[name] = value
    return meta_of(keys)


def kv_batch_get(keys: list[str], select_fields: Any = None, **_: Any) -> Any:
    """As the real one, it leaves out a field that is not there, and nests even equal rows."""
    from tensordict import NonTensorStack, TensorDict

    def packed(values: list[Any]) -> Any:
        if not torch.is_tensor(values[0]):
            return NonTensorStack(*values)
        return torch.nested.as_nested_tensor(values, layout=torch.jagged)

    rows = [ROWS[key] for key in keys]
    names = [name for name in select_fields or rows[0] if all(name in row for row in rows)]
    return TensorDict({name: packed([row[name] for row in rows]) for name in names}, len(rows))


class Bridged:
    """A worker group whose methods take keys in the place of a batch, and put their answers."""

    def __init__(self, group: Any) -> None:
        self._group = group

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._group, name)
        return found if name.startswith("_") else partial(_through_the_queue, found)


def _through_the_queue(method: Any, meta: KVBatchMeta) -> Any:
    from tensordict import TensorDict
    from verl.utils.tensordict_utils import assign_non_tensor_data

    data = kv_batch_get(meta.keys)
    for name, value in meta.extra_info.items():
        assign_non_tensor_data(data, name, value)
    answer = method(data)
    is_future = not isinstance(answer, TensorDict)
    output = answer.get() if is_future else answer
    if output.batch_size:
        output = kv_batch_put(meta.keys, {k: x for k, x in output.items() if torch.is_tensor(x)})
    return future(output) if is_future else output

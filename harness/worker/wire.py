"""Messages between two workers, as bytes that the host passes on unread."""

import ctypes
import io
import pickle
from typing import Any

import torch


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        # Torch's own way goes through torch.save, which costs more than the call being compared.
        if isinstance(value, torch.Tensor):
            # What is only repeated along a dimension is sent once.
            once = value[tuple(slice(None if step else 1) for step in value.stride())]
            once = once.detach().cpu().contiguous()
            raw = ctypes.string_at(once.data_ptr(), once.nbytes)
            return _tensor, (raw, value.dtype, tuple(once.shape), tuple(value.shape))
        return NotImplemented


Shape = tuple[int, ...]


def _tensor(raw: bytes, dtype: torch.dtype, sent: Shape, shape: Shape) -> torch.Tensor:
    if not raw:
        return torch.empty(shape, dtype=dtype)
    return torch.frombuffer(bytearray(raw), dtype=dtype).reshape(sent).expand(shape)


def encode(message: object) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream).dump(message)
    return stream.getvalue()


def decode(payload: bytes) -> Any:
    """Only ever given what `encode` wrote in a worker of the same run."""
    return pickle.loads(payload)

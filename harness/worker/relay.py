"""Lets a handler put questions to another worker, in the middle of its own work.

The handler runs on a thread. Each question ends one request of the host, and the reply comes
with the next, so only one of the two threads ever runs.
"""

import ctypes
import io
import pickle
import threading
import warnings
from importlib import import_module
from queue import SimpleQueue
from typing import Any

import torch

from rlparity.model.pairing import Begin, Question, Resume
from rlparity.worker.suite import Suite


class _Conversation(threading.Thread):
    def __init__(self, suite: Suite, request: Begin[Any]) -> None:
        super().__init__(daemon=True)
        self.suite, self.request = suite, request.request
        self.said: SimpleQueue[object] = SimpleQueue()
        self.replies: SimpleQueue[bytes] = SimpleQueue()

    def run(self) -> None:
        try:
            module, _, function = self.request.handler.partition(":")
            self.said.put(getattr(import_module(module), function)(self.suite, self.request))
        except BaseException as error:
            self.said.put(error)

    def next_word(self) -> object:
        with warnings.catch_warnings(action="ignore"):
            said = self.said.get()
        if isinstance(said, BaseException):
            raise said
        return said


_open: list[_Conversation] = []


def begin(suite: Suite, request: Begin[Any]) -> object:
    _open[:] = [_Conversation(suite, request)]
    _open[0].start()
    return _open[0].next_word()


def resume(suite: Suite, request: Resume) -> object:
    _open[0].replies.put(request.reply)
    return _open[0].next_word()


def ask(target: str, message: object) -> Any:
    conversation = threading.current_thread()
    assert isinstance(conversation, _Conversation)
    conversation.said.put(Question(target=target, payload=encode(message)))
    return decode(conversation.replies.get())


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

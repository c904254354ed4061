"""Work that may crash, hang or leave state behind, done in a copy of this process."""

import os
import signal
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TypeVar

import torch

Result = TypeVar("Result")


def last_in_a_fork(results: Iterator[Result], default: Result, seconds: float) -> Result:
    """The last that the iterator gave before it ended, died or ran out of time."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        try:
            torch.set_num_threads(1)  # The parent's pool of threads did not come along.
            pipe = Connection(writing, readable=False)
            for result in results:
                pipe.send(result)
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.close(writing)
    deadline = time.monotonic() + seconds
    with Connection(reading, writable=False) as pipe, suppress(EOFError):
        while pipe.poll(max(deadline - time.monotonic(), 0)):
            default = pipe.recv()
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return default

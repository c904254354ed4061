"""Each target in a process of its own, forked after the import: no state reaches the next."""

import gc
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import torch

from rlparity.model.requests import Request
from rlparity.worker.ranks.launcher import close_launchers
from rlparity.worker.targets.loading import Suite

STEPS = object()
"""Steps share a process, since their own code runs in ranks, which are forked for each."""


class Isolation:
    def __init__(
        self, suite: Suite, requests: Connection, answer: Callable[[Request[Any]], None]
    ) -> None:
        self.suite, self.requests, self.answer = suite, requests, answer

    def serve(self) -> bool:
        """Until the pipe closes; or True when a request is left that needs a fresh worker."""
        request = self._next()
        while request is not None:
            if self._owner(request) is None:
                self.answer(request)
                request = self._next()
                continue
            import_module(request.handler.partition(":")[0])
            was_forked, request = self._in_a_child(request) if _can_fork() else (False, request)
            if not was_forked:
                return request is not None and self._serve_one_target(request) is not None
        return False

    def _next(self) -> Request[Any] | None:
        try:
            request: Request[Any] = self.requests.recv()
        except EOFError:
            return None
        return request

    def _owner(self, request: Request[Any]) -> Hashable:
        """None for a request that runs no target."""
        target: str | None = getattr(request, "target", None)
        with suppress(Exception):  # The handler says why it cannot be built.
            if target and self.suite.subject(target).target.trainer is not None:
                return STEPS
        return target

    def _serve_one_target(self, first: Request[Any]) -> Request[Any] | None:
        """Returns the first request for another."""
        owner = self._owner(first)
        request: Request[Any] | None = first
        while request is not None and self._owner(request) in (owner, None):
            self.answer(request)
            request = self._next()
        return request

    def _in_a_child(self, request: Request[Any]) -> tuple[bool, Request[Any] | None]:
        """Whether the child could run, and the request that it left."""
        reading, writing = os.pipe()
        gc.freeze()  # A collection in the child would copy every page that it shares.
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child == 0:
            os.close(reading)
            self._be_the_child(request, Connection(writing, readable=False))
        os.close(writing)
        with Connection(reading, writable=False) as pipe:
            # What the child started may hold the pipe open after its death.
            while not (ended := os.waitpid(child, os.WNOHANG))[0] and not pipe.poll(0.2):
                pass
            last_words = None
            with suppress(EOFError):
                last_words = pipe.recv() if pipe.poll() else None
        status = ended[1] if ended[0] else os.waitpid(child, 0)[1]
        if last_words is None:
            _die_as(status)
        ran, left, modules = last_words
        self._import_ahead(modules)
        return ran, left

    def _be_the_child(self, request: Request[Any], pipe: Connection) -> NoReturn:
        try:
            before = set(sys.modules)
            ran = _survives_forking(getattr(getattr(request, "plan", request), "device", "cpu"))
            left = self._serve_one_target(request) if ran else request
            close_launchers()
            pipe.send((ran, left, [name for name in list(sys.modules) if name not in before]))
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def _import_ahead(self, modules: list[str]) -> None:
        """What one target imported on its way, the next need not. The user's own code may not."""
        for name in modules:
            if name.partition(".")[0] in ("rlparity", "torch"):
                with suppress(Exception):
                    import_module(name)


def _can_fork() -> bool:
    """A thread does not come along, and whatever waits for it would hang. One of them is ours."""
    return threading.active_count() <= 2 and torch.get_num_threads() == 1


def _survives_forking(device: str) -> bool:
    """torch refuses a GPU, and autograd beside one, if the parent has used them."""
    try:
        torch.ones(1, device=device, requires_grad=True).sum().backward()
    except Exception as error:
        # torch names the fork only if it started the driver itself, and not Triton, say.
        return not any(word in str(error) for word in ("fork", "initialization"))
    return True


def _die_as(status: int) -> NoReturn:
    """The host reports how a worker ended, and starts another."""
    if (code := os.waitstatus_to_exitcode(status)) < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)

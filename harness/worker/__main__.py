"""The worker process: loads one suite, then answers requests until its pipe closes.

It is run by path, in an interpreter that need not have rlparity installed. A worker runs it again
for the process that forks its ranks, with "ranks" in the place of the host's process id.
"""

import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # This folder, whose modules must not shadow top-level ones.

import faulthandler
import gc
import json
import os
import shutil
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from multiprocessing.connection import Connection
from typing import Any


class FolderFinder:
    """Imports the given packages from their folders, and exposes nothing that lies beside them."""

    def __init__(self, folders: dict[str, str]) -> None:
        self.folders = folders

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name not in self.folders:
            return None
        folder = self.folders[name]
        init = os.path.join(folder, "__init__.py")
        if os.path.exists(init):
            return spec_from_file_location(name, init, submodule_search_locations=[folder])
        namespace = ModuleSpec(name, None, is_package=True)
        namespace.submodule_search_locations = [folder]
        return namespace


def die_with_host(host: int) -> None:
    """A host that was killed cannot stop us, and a hung target never reads the closed pipe."""
    while True:
        time.sleep(1)
        try:
            os.kill(host, 0)
        except OSError:
            shutil.rmtree(os.environ.get("RLPARITY_SCRATCH", ""), ignore_errors=True)
            os.killpg(0, signal.SIGKILL)


def take_turns() -> None:
    """A thread that is woken then waits for its core, here and in every process started from here.

    Otherwise gloo's thread takes the core from the one whose lock it needs, and spins.
    """
    with suppress(OSError):
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def describe(error: BaseException) -> str:
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


def serve(requests: Connection, answers: Connection) -> None:
    try:
        import torch

        from rlparity.worker.isolation import Isolation
        from rlparity.worker.ranks.launcher import Launcher
        from rlparity.worker.targets.loading import SuiteError, load_suite
    except Exception as error:
        answers.send(("failed", describe(error)))
        return
    torch.set_num_threads(1)
    try:
        suite = load_suite(requests.recv())
    except SuiteError as error:
        answers.send(("refused", str(error)))
        return
    except BaseException as error:
        answers.send(("failed", describe(error)))
        return

    def ask_host(question: object) -> Any:
        answers.send(("ok", question))
        return requests.recv()

    suite.ask_host = ask_host
    Launcher.on_progress = lambda: answers.send(("busy", None))
    answers.send(("ok", None))

    def answer(request: Any) -> None:
        try:
            module, _, function = request.handler.partition(":")
            with warnings.catch_warnings(action="ignore"):  # Cases provoke them by the thousand.
                answers.send(("ok", getattr(import_module(module), function)(suite, request)))
        except SuiteError as error:
            answers.send(("refused", str(error)))
        except BaseException as error:
            answers.send(("failed", describe(error)))

    if Isolation(suite, requests, answer).serve():
        answers.send(("spent", None))


def main() -> None:
    host, reading, writing = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    sys.meta_path.insert(0, FolderFinder(json.loads(sys.argv[4])))
    del sys.argv[1:]  # A user's file may parse its arguments.
    for descriptor in (reading, writing):
        os.set_inheritable(descriptor, False)
    faulthandler.enable()
    take_turns()
    # A framework's import leaves millions of objects that every full collection would walk.
    gc.set_threshold(50_000, 20, 100)
    pipes = Connection(reading, writable=False), Connection(writing, readable=False)
    if host == "ranks":
        import_module("rlparity.worker.ranks.forker").serve(*pipes)
        os._exit(0)  # A framework's exit handlers take seconds, and have nothing to save.
    threading.Thread(target=die_with_host, args=(int(host),), daemon=True).start()
    serve(*pipes)


if __name__ == "__main__":
    main()

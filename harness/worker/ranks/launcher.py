"""The worker's end of the pipe to its ranks."""

import atexit
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, ClassVar, cast

from rlparity.model.requests import TIMEOUT_VARIABLE, FileSource, Source
from rlparity.steps.job import Job
from rlparity.worker import wire
from rlparity.worker.ranks.group import RankLost
from rlparity.worker.ranks.rank import RankReport
from rlparity.worker.ranks.whereabouts import Whereabouts, whereabouts
from rlparity.worker.targets.subject import Subject

LOAD_LIMIT = 600.0
SHARE_OF_TIMEOUT = 1 / 3
"""For one step, so that the rank's own message comes before the host gives the worker up."""


class Launcher:
    on_progress: ClassVar[Callable[[], object]] = staticmethod(lambda: None)
    """Each step has a time limit of its own, so the worker tells the host that it is not stuck."""

    def __init__(self, source: Source, prepare: bytes, home: Whereabouts | None) -> None:
        self.folder = tempfile.mkdtemp(prefix="steps-")
        (their_requests, requests), (answers, their_answers) = os.pipe(), os.pipe()
        self.requests = Connection(requests, readable=False)
        self.answers = Connection(answers, writable=False)
        packages = ["rlparity", "rlparity.references", "rlparity.adapters"]
        packages += [] if isinstance(source, FileSource) else [source.adapter.partition(".")[0]]
        folders = {name: next(iter(import_module(name).__path__)) for name in packages}
        script = Path(folders["rlparity"], "worker", "__main__.py")
        arguments = ["ranks", their_requests, their_answers, json.dumps(folders)]
        self.process = subprocess.Popen(
            [sys.executable, str(script), *map(str, arguments)],
            env=os.environ | {"TMPDIR": self.folder, "CUDA_VISIBLE_DEVICES": ""},
            stdin=subprocess.DEVNULL,
            pass_fds=(their_requests, their_answers),
        )
        os.close(their_requests)
        os.close(their_answers)
        atexit.register(self.close)
        plugins = [] if isinstance(source, FileSource) else source.plugins
        set_up = sys.path, prepare, plugins, home
        self.failure: RankLost | None = self._exchange(set_up, LOAD_LIMIT)

    def run(
        self, target: str, step: bytes, job: Job, settings: Mapping[str, Any]
    ) -> list[RankReport | None]:
        limit = SHARE_OF_TIMEOUT * float(os.environ.get(TIMEOUT_VARIABLE, 180))
        message = target, job.ranks, wire.encode((step, job, settings)), limit
        answer = self.failure or self._exchange(message, limit + LOAD_LIMIT)
        if isinstance(answer, RankLost):
            raise answer
        return cast(list[RankReport | None], answer)

    def _exchange(self, message: object, limit: float) -> Any:
        deadline = time.monotonic() + limit
        with suppress(EOFError, OSError):
            self.requests.send(message)
            while time.monotonic() < deadline and (
                self.process.poll() is None or self.answers.poll()
            ):
                Launcher.on_progress()
                if self.answers.poll(0.5):
                    return wire.decode(self.answers.recv_bytes())
        self.close()
        self.failure = RankLost(f"the process that forks the ranks ended ({self.process.poll()})")
        return self.failure

    def close(self) -> None:
        self.requests.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


_LATEST: dict[Hashable, Launcher] = {}


def close_launchers() -> None:
    while _LATEST:
        _LATEST.popitem()[1].close()


def run_in_ranks(
    subject: Subject, job: Job, settings: Mapping[str, Any]
) -> list[RankReport | None]:
    """Raises RankLost. The steps of one upstream or file share one import."""
    trainer, source, home = subject.trainer, subject.source, None
    if isinstance(source, FileSource):
        home = whereabouts(subject.target.location, source.path)
    prepare = pickle.dumps(trainer.prepare)
    key = repr(source), prepare, home and home.file
    if key not in _LATEST:
        close_launchers()
        _LATEST[key] = Launcher(source, prepare, home)
    return _LATEST[key].run(subject.id, pickle.dumps(home or trainer.step), job, settings)

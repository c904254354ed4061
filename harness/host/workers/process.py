"""A worker process, seen from the host."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self, cast

import rlparity
from rlparity.host.errors import Unavailable, UsageError, WorkerFailed
from rlparity.host.upstreams.environments import Environment
from rlparity.host.upstreams.spec import package_folder
from rlparity.host.workers.log import start_copying
from rlparity.model.requests import (
    SCRATCH_VARIABLE,
    TIMEOUT_VARIABLE,
    Answer,
    AskWorker,
    FileSource,
    Request,
    WorkerReply,
)
from rlparity.model.targets import Upstream

DEFAULT_TIMEOUT = 180.0
# Importing a framework from a cold disk can take far longer than any of its targets.
UPSTREAM_LOAD_TIMEOUT = 600.0
FILE_LOAD_TIMEOUT = 30.0
OWN_PACKAGES = ("rlparity", "rlparity.references", "rlparity.adapters")


class Worker:
    """Starts at the first request, and again at the next one after a crash or a hang."""

    def __init__(
        self, environment: Environment, timeout: float = DEFAULT_TIMEOUT, log: Path | None = None
    ) -> None:
        self.environment = environment
        self.timeout = timeout
        self.log = log
        self._process: subprocess.Popen[bytes] | None = None
        self._cancelled = False
        self._starting = threading.Lock()
        self._counterparts = Counterparts(environment.find_upstream, timeout, log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, request: Request[Answer], partner: "Worker | None" = None) -> Answer:
        """Raises WorkerFailed; or, if a suite does not load, UsageError or Unavailable.

        On the way the worker may put questions to `partner`, or to an upstream that it names.
        """
        if self._process is None:
            self._load()
        answer = self._exchange(request, self.timeout)
        while isinstance(answer, AskWorker):
            answer = self._exchange(self._reply(answer, partner), self.timeout)
        return cast(Answer, answer)

    def _reply(self, question: AskWorker, partner: "Worker | None") -> WorkerReply:
        if partner is None or question.upstream is not None:
            return self._counterparts.answer(question)
        try:
            return partner.ask(question)
        except (Unavailable, UsageError, WorkerFailed) as error:
            with suppress(WorkerFailed):  # It gives up its request, and is ready for the next.
                self._exchange(str(error), self.timeout)
            raise

    def cancel(self) -> None:
        """Stop for good. Safe from another thread, whose `ask` then fails."""
        with self._starting:
            self._cancelled = True
            self._kill()

    def close(self) -> None:
        self._counterparts.close()
        self._stop()

    def _stop(self) -> None:
        if process := self._process:
            self._kill()
            self._process = None
            process.wait()
            self._copying.join(2)  # Something that left the process group may hold the pipe.
            self._requests.close()
            self._answers.close()
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _kill(self) -> None:
        if process := self._process:
            # The whole group, for whatever a target may have started.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    def _load(self) -> None:
        source = self.environment.source
        is_file = isinstance(source, FileSource)
        try:
            self._spawn()
            limit = FILE_LOAD_TIMEOUT if is_file else UPSTREAM_LOAD_TIMEOUT
            self._exchange(source, max(limit, self.timeout))
        except WorkerFailed as error:
            self.close()
            if is_file and not self._cancelled:
                raise UsageError(f"{self.environment.label} does not import: {error}") from None
            why = f"it does not import: {error}"
            if str(error).startswith("SyntaxError"):
                why = f"its code needs a newer Python than it was run on: {error}"
            raise Unavailable("; ".join(filter(None, [why, self.environment.conflict]))) from None
        except BaseException:
            self.close()
            raise

    def _spawn(self) -> None:
        script = Path(rlparity.__file__).parent / "worker" / "__main__.py"
        their_requests, requests = os.pipe()
        answers, their_answers = os.pipe()
        printed, log = os.pipe()
        self._copying = start_copying(printed, self.log)
        self._requests = Connection(requests, readable=False)
        self._answers = Connection(answers, writable=False)
        arguments = [os.getpid(), their_requests, their_answers, json.dumps(self._folders())]
        try:
            with self._starting:
                if self._cancelled:
                    raise WorkerFailed("the run was stopped")
                self._scratch = tempfile.mkdtemp(prefix="rlparity-")
                own = dict.fromkeys([SCRATCH_VARIABLE, "TMPDIR"], self._scratch)
                own[TIMEOUT_VARIABLE] = str(self.timeout)
                self._process = subprocess.Popen(
                    [self.environment.python, str(script), *map(str, arguments)],
                    env=self.environment.variables() | own,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(their_requests, their_answers),
                    start_new_session=True,
                )
        except OSError as error:
            raise WorkerFailed(f"the worker could not be started: {error}") from None
        finally:
            os.close(their_requests)
            os.close(their_answers)
            os.close(log)

    def _folders(self) -> dict[str, str]:
        packages = list(OWN_PACKAGES)
        if spec := self.environment.spec:
            packages.append(spec.adapter.partition(".")[0])
        return {package: str(package_folder(package)) for package in packages}

    def _exchange(self, message: object, timeout: float) -> Any:
        with suppress(BrokenPipeError):  # A worker that has failed may have said why.
            self._requests.send(message)
        status, answer = self._receive(timeout)
        while status == "busy":  # With a training step, which has a time limit of its own.
            status, answer = self._receive(timeout)
        if status == "spent":  # It could not fork, and has run another target itself.
            self._stop()
            self._load()
            return self._exchange(message, timeout)
        if status == "refused":
            raise UsageError(answer)
        if status == "failed":
            raise WorkerFailed(answer)
        return answer

    def _receive(self, timeout: float) -> Any:
        process = self._process
        assert process is not None
        deadline = time.monotonic() + timeout
        try:
            while not self._answers.poll(0.5):
                if process.poll() is not None and not self._answers.poll():
                    raise EOFError  # A child that it forked holds the pipe open.
                if time.monotonic() > deadline:
                    self.close()
                    raise WorkerFailed(
                        f"no answer within the time limit of {timeout:g} s (--timeout changes it)"
                    )
            return self._answers.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            self.close()
            raise WorkerFailed(_death(process.returncode)) from None


class Counterparts:
    """The workers of the upstreams that a user's targets claim to equal.

    Each starts at its first question. One that is unavailable is not tried again.
    """

    def __init__(
        self,
        find: Callable[[str], Environment | Upstream] | None,
        timeout: float = DEFAULT_TIMEOUT,
        log: Path | None = None,
    ) -> None:
        self._find, self._start = find, partial(Worker, timeout=timeout, log=log)
        self._known: dict[str, Worker | Upstream] = {}

    def answer(self, question: AskWorker) -> WorkerReply:
        name = question.upstream
        if self._find is None or name is None:
            return "this command runs no upstream beside a file"
        try:
            if name not in self._known:
                found = self._find(name)
                self._known[name] = found if isinstance(found, Upstream) else self._start(found)
            worker = self._known[name]
            if isinstance(worker, Upstream):
                return worker
            try:
                return worker.ask(question)
            except Unavailable as error:
                self._known[name] = unavailable = worker.environment.upstream(None, error)
                return unavailable
        except (UsageError, WorkerFailed) as error:
            return str(error)

    def close(self) -> None:
        for worker in self._known.values():
            if not isinstance(worker, Upstream):
                worker.close()


def _death(code: int) -> str:
    if code < 0:
        return f"the worker process was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"the worker process exited with code {code}"

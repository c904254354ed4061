"""Keeps a number of workers busy across several environments, with few imports."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic

from rlparity.host.errors import INTERRUPTED, Unavailable, UsageError, WorkerFailed
from rlparity.host.progress import Progress
from rlparity.host.upstreams.environments import Environment
from rlparity.host.workers.log import log_of
from rlparity.host.workers.process import DEFAULT_TIMEOUT, Worker
from rlparity.model.requests import Answer, Listing, ListTargets
from rlparity.model.targets import TargetInfo

# A second worker pays for its import only if this many targets are waiting for each.
WORTH_AN_IMPORT = 2


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


@dataclass(eq=False)
class Visit(Generic[Answer]):
    """What came of one environment."""

    environment: Environment
    listing: Listing | None = None
    failure: Exception | None = None
    """Why it has no listing."""
    selected: list[TargetInfo] = field(default_factory=list)
    answers: dict[str, Answer | WorkerFailed] = field(default_factory=dict)
    """By target. One is missing only if the run was interrupted."""
    waiting: deque[TargetInfo] = field(default_factory=deque)
    workers: int = 0

    def answer(self, target: TargetInfo) -> Answer | WorkerFailed:
        return self.answers.get(target.id, WorkerFailed(INTERRUPTED))


@dataclass
class Pool(Generic[Answer]):
    select: Callable[[Environment, Listing], list[TargetInfo]]
    work: Callable[[Worker, TargetInfo], Answer]
    """Called once for each selected target, on one of several threads."""
    jobs: int = 1
    timeout: float = DEFAULT_TIMEOUT
    logs: Path | None = None
    opened: Callable[[Worker, Listing], None] = lambda *_: None
    """Called once for each environment, before `select`."""
    worth_an_import: int = WORTH_AN_IMPORT
    interrupted: bool = field(default=False, init=False)

    def run(self, environments: Sequence[Environment]) -> list[Visit[Answer]]:
        """In the order given. After Ctrl-C it returns what there is, and sets `interrupted`."""
        self._visits = [Visit[Answer](environment) for environment in environments]
        self._changed = threading.Condition()
        self._workers: list[Worker] = []
        self._crash: BaseException | None = None
        self._stopped = False
        self._running = self.jobs
        with Progress() as self._progress:
            try:
                for _ in range(self.jobs):
                    threading.Thread(target=self._serve, daemon=True).start()
                self._join()
            except KeyboardInterrupt:
                self.interrupted = True
                self._stop()
                self._join(timeout=5)
        if self._crash:
            raise self._crash
        return self._visits

    @property
    def problems(self) -> list[str]:
        return ["The run was interrupted."] if self.interrupted else []

    def targets_left(self) -> float:
        """Not yet started. An environment that is not listed yet counts as an average one."""
        with self._changed:
            listed = [visit for visit in self._visits if visit.listing]
            unlisted = sum(not (visit.listing or visit.failure) for visit in self._visits)
            average = sum(len(visit.selected) for visit in listed) / max(len(listed), 1)
            return sum(len(visit.waiting) for visit in listed) + unlisted * average

    def _join(self, timeout: float | None = None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running, timeout)

    def _stop(self) -> None:
        with self._changed:
            self._stopped = True
            for worker in self._workers:
                worker.cancel()
            self._changed.notify_all()

    def _serve(self) -> None:
        try:
            while assignment := self._assign():
                visit, worker, is_first = assignment
                with worker:
                    if is_first:
                        self._open(visit, worker)
                    self._drain(visit, worker)
        except BaseException as error:
            self._crash = error
            self._stop()
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def _assign(self) -> tuple[Visit[Answer], Worker, bool] | None:
        """An environment that nobody has opened, or else the one with the longest queue."""
        with self._changed:
            while not self._stopped:
                fresh = [visit for visit in self._visits if not visit.workers]
                busy = [
                    v for v in self._visits if len(v.waiting) > self.worth_an_import * v.workers
                ]
                if fresh or busy:
                    visit = (
                        fresh[0] if fresh else max(busy, key=lambda v: len(v.waiting) / v.workers)
                    )
                    visit.workers += 1
                    log = log_of(visit.environment, self.logs)
                    self._workers.append(Worker(visit.environment, self.timeout, log))
                    return visit, self._workers[-1], bool(fresh)
                if all(visit.listing or visit.failure for visit in self._visits):
                    break
                self._changed.wait()
        return None

    def _open(self, visit: Visit[Answer], worker: Worker) -> None:
        self._progress.starting(f"loading {visit.environment.label}")
        try:
            listing = worker.ask(ListTargets())
            self.opened(worker, listing)
            with self._changed:
                visit.selected = self.select(visit.environment, listing)
                visit.listing = listing
                visit.waiting.extend(visit.selected)
                self._progress.expect(len(visit.selected))
        except (UsageError, Unavailable, WorkerFailed) as error:
            visit.failure = None if self._stopped else error
        with self._changed:
            self._changed.notify_all()

    def _drain(self, visit: Visit[Answer], worker: Worker) -> None:
        while True:
            with self._changed:
                if self._stopped or not visit.waiting:
                    return
                target = visit.waiting.popleft()
            self._progress.starting(target.id)
            try:
                visit.answers[target.id] = self.work(worker, target)
            except (UsageError, Unavailable, WorkerFailed) as error:
                if self._stopped:
                    return
                visit.answers[target.id] = WorkerFailed(str(error))
            self._progress.finished(target.id)

"""The workers of the upstreams that a user's targets claim to equal."""

from collections.abc import Callable
from typing import Protocol

from rlparity.host.errors import Unavailable, UsageError, WorkerFailed
from rlparity.host.upstreams.environments import Environment
from rlparity.model.requests import AskWorker, WorkerReply
from rlparity.model.targets import Upstream

Finder = Callable[[str], Environment | Upstream]


class _Answering(Protocol):
    environment: Environment

    def ask(self, request: AskWorker) -> bytes: ...

    def close(self) -> None: ...


class Counterparts:
    """Each starts at its first question. One that is unavailable is not tried again."""

    def __init__(self, find: Finder | None, start: Callable[[Environment], _Answering]) -> None:
        self._find, self._start = find, start
        self._known: dict[str, _Answering | Upstream] = {}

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

"""A target in another worker."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

from rlparity.families.case import Call, dtype_of
from rlparity.model.requests import AskWorker, WorkerReply
from rlparity.model.targets import Upstream
from rlparity.model.witness import Settings
from rlparity.worker import wire
from rlparity.worker.sides.local import LocalSide
from rlparity.worker.sides.side import Observation
from rlparity.worker.targets.subject import Subject, outline_of

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class SideLost(BaseException):
    """Not an Exception, which could be taken for one that the target under test raised."""

    def __init__(self, reason: str, unavailable: Upstream | None = None) -> None:
        super().__init__(reason)
        self.unavailable = unavailable


@dataclass(frozen=True, eq=False)
class RemoteSide:
    ask_host: Callable[[AskWorker], WorkerReply]
    target: str
    upstream: str | None = None
    """NAME or NAME==VERSION. None for the worker that the host gave this request as partner."""
    device: str = "cpu"
    settings: Settings | None = None
    """Its own, in place of each call's."""
    renamed: tuple[str, str] | None = None
    """The only output that is wanted, and the name that it goes by here."""
    unknown: frozenset[str] = frozenset()
    """Fields of its family that the cases here lack. They are drawn over there."""

    def run(
        self,
        function: Callable[Concatenate[Subject, Arguments], Returned],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Returned:
        """Calls a top-level function of rlparity over there, on the target and plain data."""
        payload = wire.encode((function, arguments, keywords))
        question = AskWorker(upstream=self.upstream, target=self.target, payload=payload)
        reply = self.ask_host(question)
        if isinstance(reply, Upstream):
            raise SideLost(f"{reply.name} {reply.version} is unavailable: {reply.reason}", reply)
        if isinstance(reply, str):
            raise SideLost(f"cannot compare with {self.target}: {reply}")
        answer: Returned = wire.decode(reply)
        return answer

    @cached_property
    def outline(self) -> Subject:
        return self.run(outline_of)

    def __call__(self, call: Call) -> Observation:
        own = call if self.settings is None else replace(call, settings=self.settings)
        seen = replace(self.run(_observe, own, self.device, self.unknown), call=call)
        if self.renamed is None:
            return seen
        theirs, ours = self.renamed
        return replace(seen, outputs={ours: seen.outputs[theirs]} if theirs in seen.outputs else {})


def answer(subject: Subject, payload: bytes) -> bytes:
    """The other end of `RemoteSide.run`."""
    question: tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]] = wire.decode(payload)
    function, arguments, keywords = question
    return wire.encode(function(subject, *arguments, **keywords))


def _observe(subject: Subject, call: Call, device: str, unknown: frozenset[str]) -> Observation:
    if unknown:
        family, seed = subject.target.family, call.seed or 0
        *earlier, last = (
            family.completed(subject.domain, tensors, dtype_of(tensors), seed)
            for tensors in (*call.earlier, call.tensors)
        )
        call = replace(call, tensors=last, earlier=tuple(earlier))
    seen = LocalSide(subject, device, forgiving=True)(call)
    return replace(seen, call=Call({}, {}))  # The asker has it.

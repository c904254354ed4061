"""One run of `bisect`: stored witnesses on as few versions as will tell where each one turns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from rlparity.host.errors import Unavailable, UsageError, WorkerFailed
from rlparity.host.progress import announce
from rlparity.host.runs.replaying import Replayable
from rlparity.host.upstreams.environments import Environment
from rlparity.host.upstreams.history import History, boundary
from rlparity.host.workers.process import Worker
from rlparity.model.requests import ListTargets, Replayed


@dataclass(frozen=True)
class Turn:
    lines: list[str]
    found: bool
    """False if both ends behave alike."""
    exact: bool = True
    """False if versions that could not be judged hide the place."""


@dataclass
class Bisection:
    old: str
    new: str
    history: History
    environment: Callable[[str], Environment]
    items: Sequence[Replayable]
    timeout: float
    _outcomes: dict[int, dict[str, Replayed]] = field(default_factory=dict)

    @property
    def versions(self) -> list[str]:
        return [self.old, *self.history.between, self.new]

    def turn(self, item: Replayable) -> Turn:
        last = len(self.versions) - 1
        before, after = self._outcome(item, 0), self._outcome(item, last)
        for version, outcome in (self.old, before), (self.new, after):
            if outcome.state is None:
                return Turn([f"Cannot be judged on {version}: {outcome.summary}"], False, False)
        if _alike(before, after):
            return Turn([f"The same on {self.old} and {self.new}: {after.summary}"], False)
        low, high = self._boundary(item, 0, lambda seen: not _alike(seen, before))
        verb = "Changes in"
        if item.kind == "finding":
            verb = "Appears in" if after.state == "fails" else "Is gone in"
        lines, exact = self._lines(item, verb, low, high), high == low + 1
        if not _alike(self._outcome(item, high), after):
            low, high = self._boundary(item, high, lambda seen: _alike(seen, after))
            lines += self._lines(item, f"Becomes as {self.new} in", low, high)
        return Turn(lines, True, exact and high == low + 1)

    def _boundary(
        self, item: Replayable, low: int, is_past: Callable[[Replayed], bool]
    ) -> tuple[int, int]:
        def judged(index: int) -> bool | None:
            outcome = self._outcome(item, index)
            return None if outcome.state is None else is_past(outcome)

        return boundary(low, len(self.versions) - 1, judged)

    def _lines(self, item: Replayable, verb: str, low: int, high: int) -> list[str]:
        before, first = (self.history.describe(self.versions[index]) for index in (low, high))
        summary = self._outcome(item, high).summary
        if high == low + 1:
            return [f"{verb} {first}. {summary}"]
        why = next((self._outcome(item, i).summary for i in self._outcomes if low < i < high), "")
        return [
            f"{verb} one of the {high - low} versions after {before}, up to {first}. {summary}",
            f"Those tried in between could not be judged: {why}",
        ]

    def _outcome(self, item: Replayable, index: int) -> Replayed:
        """A version is loaded once, for all the items."""
        if index not in self._outcomes:
            try:
                environment = self.environment(self.versions[index])
                announce(f"Trying {environment.label}")
                with Worker(environment, self.timeout) as worker:
                    listing = worker.ask(ListTargets())
                    outcomes = {each.id: each.outcome(worker, listing) for each in self.items}
            except (Unavailable, UsageError, WorkerFailed) as error:
                outcomes = {each.id: Replayed(None, str(error)) for each in self.items}
            self._outcomes[index] = outcomes
        return self._outcomes[index][item.id]


def _alike(one: Replayed, other: Replayed) -> bool:
    """A finding does not occur in a version that lacks its target."""
    return one.state == other.state or {one.state, other.state} == {"holds", "absent"}

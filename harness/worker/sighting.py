"""A failure as the search first met it, before it is explained and shrunk."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rlparity.causes.cause import Explanation
from rlparity.model.checks import SEVERITIES, Severity, table_order
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker.probes import failure_of, judge
from rlparity.worker.trial import Failure, Trial


@dataclass(frozen=True, eq=False)
class Sighting:
    number: int
    """The case's place in the run, from 1."""
    probe: str
    output: str
    check: str
    severity: Severity
    settings: Settings
    recipe: Recipe | None
    trial: Callable[[], Trial] = field(repr=False)
    failure: Failure | None = field(repr=False)
    """None once so many are held that the trial is dropped, and built again on demand."""

    def first_failure(self) -> Failure:
        failure = self.failure or failure_of(self.check, self.trial(), self.probe, self.output)
        if failure is None:
            raise RuntimeError(
                f"case {self.number} failed {self.check} once, and not when run again"
            )
        return failure

    @property
    def priority(self) -> tuple[int, int, int, int]:
        """The gravest first, and of those the one that needs the fewest settings."""
        return (
            SEVERITIES.index(self.severity),
            len(self.settings),
            table_order(self.check),
            self.number,
        )

    def fails_despite(self, causes: Explanation) -> bool:
        """An explanation under which the check gives no verdict has not explained it."""
        return self.check not in judge(self.trial(), self.probe, self.output, causes)

    def has_settings(self, settings: Settings) -> bool:
        return settings.items() <= self.settings.items()

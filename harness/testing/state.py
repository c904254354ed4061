"""What one run of a test suite was asked for. Importing this costs nothing."""

import random
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from rlparity.testing.session import Session


@dataclass
class RunningTest:
    path: Path
    name: str
    """As pytest has it, with any class and parameters."""
    assertions: int = 0


@dataclass(kw_only=True)
class State:
    root: Path
    start: Path
    """The working directory before any test could change it."""
    seed: int = field(default_factory=lambda: random.SystemRandom().randrange(10**9))
    cases: int | None = None
    fail_on: Literal["wrong", "fragile"] | None = None
    optional: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    out: Path | None = None
    shared: Path | None = None
    """Where several test processes leave their results. It is made when the first one does."""
    test: RunningTest | None = None

    @cached_property
    def session(self) -> "Session":
        from rlparity.testing.session import Session

        return Session(self)

    @property
    def used(self) -> bool:
        return "session" in vars(self) or (self.shared is not None and self.shared.exists())


ACTIVE: list[State] = []
"""The last is that of the running suite. A suite may run another in its own process."""

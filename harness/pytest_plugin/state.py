"""How far one run of a test suite has come. Importing this costs nothing."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rlparity.pytest_plugin.invocation import Invocation

if TYPE_CHECKING:
    from rlparity.pytest_plugin.session import Session


@dataclass
class RunningTest:
    path: Path
    name: str
    """As pytest has it, with any class and parameters."""
    assertions: int = 0


@dataclass(kw_only=True)
class State(Invocation):
    test: RunningTest | None = None

    @cached_property
    def session(self) -> "Session":
        from rlparity.pytest_plugin.session import Session

        return Session(self)

    @property
    def used(self) -> bool:
        return "session" in vars(self) or (self.shared is not None and self.shared.exists())


ACTIVE: list[State] = []
"""The last is that of the running suite. A suite may run another in its own process."""

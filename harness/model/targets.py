"""Descriptions of what is under test: upstreams, their targets and how much is covered."""

from dataclasses import field
from typing import Literal

from rlparity.model.record import Record
from rlparity.model.witness import Settings

Reach = Literal["function", "caller", "trainer"]
USER_VERSION = "local"
"""Of a target in the user's own file."""


class ClaimInfo(Record):
    output: str
    reference: str | None
    """The reference's repr; None where the output gets the laws alone."""
    formula: str | None = None
    paper: str | None = None
    basis: str | None = None
    """Where the upstream says that it computes this."""
    independent: bool = True
    """False if a constant or a form in it was taken from the upstream that it checks."""
    metric: bool = False


class TargetInfo(Record):
    id: str
    upstream: str | None
    """None for a user's own target."""
    version: str
    description: str = ""
    reach: Reach = "function"
    location: str | None = None
    stand_ins: list[str] = field(default_factory=list)
    claims: list[ClaimInfo] = field(default_factory=list)
    defaults: Settings = field(default_factory=dict)
    requires: Settings = field(default_factory=dict)
    """What selects its code, against the framework's defaults."""
    exempt: dict[str, str] = field(default_factory=dict)
    topic: str | None = None
    """Its row in the table across frameworks."""
    computes: str | None = None
    """What `identify` finds under the default settings, for targets with a topic."""
    not_checked: list[str] = field(default_factory=list)
    """The paths through a step, or the cases of a slow function, that did not run, and why."""
    broken: str | None = None
    """Why the adapter could not build this target."""

    @property
    def is_step(self) -> bool:
        """One that could not be built has only its id to tell it by."""
        return self.reach == "trainer" or bool(self.upstream and self.id.split("/")[1] == "step")


class Coverage(Record):
    """One entry of an upstream's registries, set against the targets."""

    name: str
    level: Literal["reference", "laws", "none"]
    targets: list[str] = field(default_factory=list)
    reason: str | None = None


class Upstream(Record):
    name: str
    version: str
    status: Literal["live", "unavailable"]
    reason: str | None = None
    optional: bool = False
    conflict: str | None = None
    """Between what it needs and the torch that it ran with."""
    coverage: list[Coverage] = field(default_factory=list)
    settings: list[Coverage] = field(default_factory=list)
    """Its settings that bear on a loss, and the paths through it that no target runs."""

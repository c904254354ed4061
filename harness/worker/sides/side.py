"""A side answers calls. Everything that rlparity compares is two observations."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from rlparity.families.case import Call, Measurement
from rlparity.families.field import Tensors
from rlparity.model.findings import Line, Stage
from rlparity.model.witness import Split


class AdapterError(Exception):
    """Our own code failed, and not the upstream's."""


@dataclass(frozen=True)
class Observation:
    call: Call
    outputs: dict[str, Measurement]
    read: frozenset[str] = frozenset()
    differentiated: tuple[str, ...] = ()
    modified: tuple[str, ...] = ()
    unmasked: dict[str, Measurement] = field(default_factory=dict)
    """The results that are not finite in a masked slot, with those slots as they were returned."""
    raised: str | None = None
    refused: bool = False
    """The exception was a ValueError."""
    unfit: bool = False
    """It raised nothing, but returned what `raised` says."""
    adapter_failed: bool = False
    declined: str | None = None
    """Why the adapter would not make the call, or how it failed. No pass and no failure."""
    computed: Tensors = field(default_factory=dict)
    """Of a step: the fields that the trainer worked out on its way."""
    ran_as: Split | None = None
    """Of a step: the micro-batches that the trainer made, if they could be told."""
    or_as: list[Split] = field(default_factory=list)
    """Others that would have looked the same."""
    raised_in: tuple[str, int] | None = None
    """A file and a line, which tell one crash from another."""
    raised_at: Line | None = None
    raised_during: Stage | None = None
    """Both of a step, whose frames are in another process."""

    @property
    def splits(self) -> list[Split | None]:
        """The micro-batches that were made of the call, in each way that fits."""
        return [self.ran_as or self.call.split, *self.or_as]

    def as_returned(self) -> "Observation":
        return replace(self, outputs=self.outputs | self.unmasked)

    def is_broken(self, output: str) -> bool:
        """Whether the call raised, or the output is not finite."""
        seen = self.outputs.get(output)
        return self.raised is not None or (seen is not None and not seen.finite)


Side: TypeAlias = Callable[[Call], Observation]

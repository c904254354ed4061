"""A side answers calls. Everything that rlparity compares is two observations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from rlparity.families.case import Call, Measurement


@dataclass(frozen=True)
class Observation:
    call: Call
    outputs: dict[str, Measurement]
    read: frozenset[str] = frozenset()
    differentiated: tuple[str, ...] = ()
    modified: tuple[str, ...] = ()
    raised: str | None = None
    refused: bool = False
    """The exception was a ValueError."""
    unfit: bool = False
    """It raised nothing, but returned what `raised` says."""
    adapter_failed: bool = False

    def is_broken(self, output: str) -> bool:
        """Whether the call raised, or the output is not finite."""
        seen = self.outputs.get(output)
        return self.raised is not None or (seen is not None and not seen.finite)


Side: TypeAlias = Callable[[Call], Observation]

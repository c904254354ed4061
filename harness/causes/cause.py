"""The shape of a cause: a named change to a reference or its inputs, with one sentence."""

from collections.abc import Callable
from dataclasses import Field, asdict, dataclass
from typing import Any, ClassVar, Literal, TypeAlias, dataclass_transform

from torch import Tensor

from rlparity.families.case import Call
from rlparity.model.findings import StoredCause
from rlparity.references import Expected, Reference

Lookup: TypeAlias = Callable[[str], Tensor]
"""Padded float64 fields by name."""

Parts: TypeAlias = list[tuple[list[int], float]]


@dataclass_transform(frozen_default=True)
class Cause:
    """Each hook changes nothing until a subclass overrides it.

    Class and field names are stored with acceptances, so they stay as they are.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    registry: ClassVar[dict[str, type["Cause"]]] = {}
    needs_reference: ClassVar[bool] = True
    """False if the laws can allow for it from the target's own numbers."""
    keeps_true_mask: ClassVar[Literal["aggregate", "statistics"] | None] = None
    """The step that still leaves masked slots out, where the cause shows them to the formula."""

    def __init_subclass__(cls) -> None:
        Cause.registry[cls.__name__] = dataclass(frozen=True)(cls)

    def sentence(self, claimed: Reference | None) -> str:
        """The diagnosis: the class's docstring, unless it depends on a field or on the claim."""
        return " ".join(str(self.__doc__).split())

    def reference(self, reference: Reference) -> Reference:
        return reference

    def field(self, name: str, lookup: Lookup) -> Tensor:
        return lookup(name)

    def weights(self, weights: Tensor, mask: Tensor) -> Tensor:
        return weights

    def terms(self, terms: Tensor) -> Tensor:
        return terms

    def stop_gradient(self, stopped: Tensor, live: Tensor) -> Tensor:
        return stopped

    def clip(self, clipped: Tensor, raw: Tensor) -> Tensor:
        return clipped

    def row_mean(self, mean: Tensor, total: Tensor) -> Tensor:
        return mean

    def result(self, expected: Expected) -> Expected:
        return expected

    def parts(self, call: Call, reference: Reference | None) -> Parts:
        """Sets of rows that are computed alone, each with its weight in the sum. Or none."""
        return []

    def factor(self, call: Call) -> float:
        """What the result is multiplied by."""
        return 1.0

    def stored(self) -> StoredCause:
        return StoredCause(name=type(self).__name__, parameters=asdict(self))


Explanation: TypeAlias = tuple[Cause, ...]

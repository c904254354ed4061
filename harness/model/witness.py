"""Concrete cases and the numbers measured on them, in a form that can be stored."""

from dataclasses import field
from typing import Any, Literal, TypeAlias

from rlparity.model.record import Record

Setting: TypeAlias = bool | int | float | str | None
Settings: TypeAlias = dict[str, Setting]
Array: TypeAlias = Any
"""A number or nested lists of them. Non-finite numbers are "nan", "inf" and "-inf"."""
Split: TypeAlias = list[list[list[int]]]
"""Row indices, by rank and then by micro-batch."""
Aspect: TypeAlias = Literal["value", "gradient", "exception", "input", "accepted"]
"""What is amiss: a number, a raised exception, a modified input or an accepted setting."""


class StoredCase(Record):
    """All that is needed to examine a case again, on any version."""

    batch: dict[str, Array]
    dtype: str
    settings: Settings
    """Only those that differ from the upstream's defaults."""
    pad: list[int]
    """Slots that `padding` adds on the left and on the right."""
    split: Split
    seed: int
    earlier: list[dict[str, Array]] = field(default_factory=list)
    """The batches of the steps before this one."""


class Numbers(Record):
    value: Array
    gradients: dict[str, Array] = field(default_factory=dict)
    """By the name of the differentiated field, in that field's shape."""


class Exhibit(Record):
    """One call of the target and what came of it."""

    label: str
    batch: dict[str, Array]
    split: Split | None = None
    omit_mask: bool = False
    twin: str | None = None
    """The name of the other route, if this call took it."""
    differentiated: list[str] = field(default_factory=list)
    """Fields that required grad."""
    earlier: list[dict[str, Array]] = field(default_factory=list)
    """Batches on which the target was called first."""
    observed: Numbers | None = None
    raised: str | None = None


class Witness(Record):
    case: StoredCase
    probe: str
    """The procedure that fails on `case`; a replay runs it again."""
    check: str
    aspect: Aspect
    rows: int
    width: int
    tokens: int
    exhibits: list[Exhibit]
    """One call, or for a law the two calls that should agree."""
    expected: Numbers | None = None
    """The reference on the first exhibit, with any earlier fault allowed for."""


Sketch: TypeAlias = str | list[float]
"""Of one call: the kind of exception; or the count of non-finite numbers and modified inputs,
then the size and one component of the value, and of the gradient. Empty if it was not made."""


class SpreadCase(Record):
    recipe: Settings
    own: Settings = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    inputs: float
    """Tells whether the recipe still gives the same batch."""
    seen: list[Sketch]


class Spread(Record):
    """What a target gave on many cases."""

    probes: list[str]
    dtype: str | None = None
    fields: list[str]
    """Those that the target read."""
    cases: list[SpreadCase]

"""What differs between Trinity's two trainers, and the workers that a rank keeps for either."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from rlparity.adapters.trinity.step.config import Paths
from rlparity.adapters.trinity.step.sizes import Sizes
from rlparity.api import Settings

Model = Literal["actor", "ref", "critic"]


@dataclass
class Kept:
    """What steps with the same layout share."""

    built: dict[str, Any] = field(default_factory=dict)
    """By the role of a worker."""
    loaded: dict[int, object] = field(default_factory=dict)
    """The weights that each module holds."""
    patches: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Backend:
    controller: str
    """The module of the trainer."""
    prepare: Callable[[], None]
    defaults: Callable[[], Settings]
    """Of the options that only this trainer has, or that it keeps in a place of its own."""
    paths: Callable[[Settings, Sizes], Paths]
    """Those options and the sizes, in Trinity's config."""
    worker: Callable[[Kept, Sizes, str, Any], Any]
    """For a role, from its class and its constructor's arguments."""
    trained: Callable[[Any, Model], tuple[Any, Any]]
    """A worker's module and optimiser."""
    stand_in: str

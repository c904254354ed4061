"""What differs between Trinity's two trainers."""

from collections.abc import Callable
from dataclasses import dataclass

from rlparity.adapters.hardware.verl_sizes import Sizes
from rlparity.adapters.trinity.step.config import Paths
from rlparity.api import Settings


@dataclass(frozen=True, kw_only=True)
class Backend:
    controller: str
    """The module of the trainer."""
    workers: tuple[str, ...]
    """The modules that it imports when it starts them."""
    defaults: Callable[[], Settings]
    """Of the options that only this trainer has, or that it keeps in a place of its own."""
    paths: Callable[[Settings, Sizes], Paths]
    """Those options and the sizes, in Trinity's config."""

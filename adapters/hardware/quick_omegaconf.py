"""OmegaConf without the parsing and copying that would take half of each step of verl."""

from collections import defaultdict
from copy import deepcopy
from functools import cache
from typing import Any


def install() -> None:
    from omegaconf import _utils, base

    parse = cache(base.parse)
    for module in (base, _utils):
        vars(module).update(parse=parse)
    base.Metadata.__deepcopy__ = _copied  # type: ignore[attr-defined]


def _copied(metadata: Any, _: Any) -> Any:
    """All else that it holds is a type, a key or a flag."""
    copy, cached = object.__new__(type(metadata)), metadata.resolver_cache
    vars(copy).update(vars(metadata), flags=dict(metadata.flags))
    copy.resolver_cache = deepcopy(cached) if cached else defaultdict(dict)
    return copy

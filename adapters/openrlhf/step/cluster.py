"""Ray without a cluster: every rank runs the driver, and holds its own share of each actor group.

A remote call runs at once in the rank that holds the actor, and `get` exchanges the results.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch.distributed as dist

from rlparity.adapters.hardware.flash_attention import module

STAND_IN = "Ray: every rank runs the driver, and the results of remote calls travel over gloo"


@dataclass
class Ref:
    value: Any
    holder: int | None = None
    """The only rank that has the value so far."""


@dataclass(frozen=True)
class Handle:
    """`call(name, *arguments)` runs a method of this rank's own actor."""

    rank: int
    call: Callable[..., Any]

    def __getattr__(self, name: str) -> Any:
        def remote(*given: Any, **named: Any) -> Ref:
            if self.rank != dist.get_rank():
                return Ref(None, self.rank)
            # Ray serialises the arguments, so an actor may change them as it likes.
            given = deepcopy(tuple(each.value if isinstance(each, Ref) else each for each in given))
            return Ref(self.call(name, *given, **named), self.rank)

        return SimpleNamespace(remote=remote)


def get(refs: Ref | list[Ref]) -> Any:
    if isinstance(refs, Ref):
        return get([refs])[0]
    held = [ref for ref in refs if ref.holder is not None]
    if held and dist.get_world_size() > 1:
        by_rank: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(by_rank, [ref.value for ref in held])
        for index, ref in enumerate(held):
            ref.value, ref.holder = by_rank[ref.holder or 0][index], None
    return [ref.value for ref in refs]


def _remote(*given: Any, **_: Any) -> Any:
    return given[0] if given else _remote


def install() -> None:
    module("ray", remote=_remote, get=get, put=Ref)
    module("ray.util")
    module("ray.util.placement_group", PlacementGroup=object, placement_group=None)
    module("ray.util.scheduling_strategies", PlacementGroupSchedulingStrategy=None)

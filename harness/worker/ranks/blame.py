"""Whose fault an exception in a rank is: the trainer's, a stand-in's, or the collective's."""

import re
import traceback
from collections.abc import Collection
from dataclasses import dataclass
from types import SimpleNamespace

import torch.distributed as dist

from rlparity.worker.targets.listing import brief

_NO_GPU = re.compile(r"\b(cpu|cuda|nccl|nvidia|triton|flash.?attn|device string)\b", re.IGNORECASE)
_COLLECTIVE = re.compile(r"gloo/|Connection (closed|reset) by peer")


@dataclass(frozen=True)
class Raised:
    text: str
    packages: list[str]
    """The top-level package of each frame, the innermost first."""
    refused: bool
    in_collective: bool
    failed_import: bool
    lacks_hardware: bool
    """It asked for a GPU, or for a part that a stand-in does not have."""

    def is_the_upstreams(self, theirs: Collection[str]) -> bool:
        """A stand-in that the upstream called is ours, and so is a library that we called."""
        nearest = next((name for name in self.packages if name in ("rlparity", *theirs)), None)
        return nearest in theirs and not self.lacks_hardware


def describe_raised(error: BaseException) -> Raised:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    owner = error.obj if isinstance(error, AttributeError) else None
    home = (owner if isinstance(owner, type) else type(owner)).__module__
    of_a_stand_in = home.partition(".")[0] == "rlparity" or isinstance(owner, SimpleNamespace)
    in_gloo = frames[-1].f_globals.get("__name__") == dist.distributed_c10d.__name__
    return Raised(
        text=brief(error),
        packages=[f.f_globals.get("__name__", "").partition(".")[0] for f in reversed(frames)],
        refused=isinstance(error, ValueError),
        in_collective=isinstance(error, dist.DistError)
        or (isinstance(error, RuntimeError) and in_gloo)
        or bool(_COLLECTIVE.search(str(error))),
        failed_import=isinstance(error, ImportError),
        lacks_hardware=of_a_stand_in or bool(_NO_GPU.search(str(error))),
    )

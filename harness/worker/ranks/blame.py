"""Whose fault an exception in a rank is: the trainer's, a stand-in's, or the collective's."""

import re
import traceback
from collections.abc import Collection
from dataclasses import dataclass
from types import SimpleNamespace

import torch
import torch.distributed as dist

from rlparity.model.findings import Stage
from rlparity.worker.targets.listing import brief

_NO_GPU = re.compile(r"\b(cpu|cuda|nccl|nvidia|triton|flash.?attn|device string)\b", re.IGNORECASE)
_COLLECTIVE = re.compile(r"gloo/|Connection (closed|reset) by peer")
_STAGES: dict[Stage, str] = {
    "advantages": "advantage",
    "log-probs": r"\.forward$|log_?prob|logps",
    "loss": r"loss[^.]*$",
    "accumulation": r"(batch|backward|reduce|shard)[^.]*$",
}
"""By the module and name of the innermost function that one fits, or else by the message."""


@dataclass(frozen=True)
class RaisingFrame:
    module: str
    function: str
    file: str
    number: int

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


@dataclass(frozen=True)
class Raised:
    text: str
    frames: list[RaisingFrame]
    """The innermost first."""
    refused: bool
    in_collective: bool
    failed_import: bool
    lacks_hardware: bool
    """It asked for a GPU, or for a part that a stand-in does not have."""
    lacks_memory: bool

    def is_the_upstreams(self, theirs: Collection[str]) -> bool:
        """A stand-in that the upstream called is ours, and so is a library that we called."""
        packages = (each.package for each in self.frames)
        nearest = next((name for name in packages if name in ("rlparity", *theirs)), None)
        return nearest in theirs and not (self.lacks_hardware or self.lacks_memory)

    @property
    def stage(self) -> Stage | None:
        names = [f"{e.module}.{e.function}" for e in self.frames if e.package != "rlparity"]
        names.append(self.text.lower())
        return next(
            (k for name in names for k, words in _STAGES.items() if re.search(words, name)), None
        )


def describe_raised(error: BaseException) -> Raised:
    frames = [
        RaisingFrame(
            f.f_globals.get("__name__", ""), f.f_code.co_name, f.f_code.co_filename, number
        )
        for f, number in traceback.walk_tb(error.__traceback__)
    ]
    owner = error.obj if isinstance(error, AttributeError) else None
    home = (owner if isinstance(owner, type) else type(owner)).__module__
    of_a_stand_in = home.partition(".")[0] == "rlparity" or isinstance(owner, SimpleNamespace)
    in_gloo = frames[-1].module == dist.distributed_c10d.__name__
    return Raised(
        text=brief(error),
        frames=frames[::-1],
        refused=isinstance(error, ValueError),
        in_collective=isinstance(error, dist.DistError)
        or (isinstance(error, RuntimeError) and in_gloo)
        or bool(_COLLECTIVE.search(str(error))),
        failed_import=isinstance(error, ImportError),
        lacks_hardware=of_a_stand_in or bool(_NO_GPU.search(str(error))),
        lacks_memory=is_out_of_memory(error),
    )


def is_out_of_memory(error: BaseException) -> bool:
    """It is no finding, since another machine would give another."""
    is_named = isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)
    return is_named or "DefaultCPUAllocator" in str(error)  # On a CPU it is a plain RuntimeError.

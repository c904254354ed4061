"""DeepSpeed and FSDP1 on a CPU."""

import sys
from collections.abc import Callable
from functools import partialmethod
from importlib import import_module
from typing import Any

import torch
from torch.distributed.fsdp import MixedPrecision, MixedPrecisionPolicy, _init_utils

ZERO_STAND_IN = "ZeRO's bucket sizes and thresholds, which are scaled down to the tiny model"
# In elements. By default a bucket takes 2 GB, and ZeRO-3 would keep all of so small a model whole.
SCALED_DOWN = {
    "reduce_bucket_size": 50_000,
    "allgather_bucket_size": 50_000,
    "stage3_param_persistence_threshold": 100,
}


def nothing(*_: Any, **__: Any) -> None: ...


class _Cpu(str):
    def __format__(self, _: str) -> str:
        return "0"


def current_device() -> str:
    """The CPU as a device, and 0 inside f"cuda:{device}"."""
    return _Cpu("cpu")


def _not_compiled(function: Any = None, **_: Any) -> Any:
    return function or _not_compiled


def compile_nothing() -> None:
    """Also what was marked for it before now. torch.compile needs a compiler, and seconds."""
    torch.compiler.set_stance("force_eager")
    vars(torch).update(compile=_not_compiled)


def shard_in_float32() -> None:
    """Whatever precision a trainer asks of either FSDP."""
    for policy in (MixedPrecision, MixedPrecisionPolicy):
        policy.__init__ = partialmethod(_in_float32, policy.__init__)  # type: ignore[assignment, method-assign]


def _in_float32(policy: Any, theirs: Callable[..., None], **given: Any) -> None:
    theirs(policy, **given | {"param_dtype": torch.float32})


def allow_fsdp1() -> None:
    """It refuses to broadcast from a CPU, which only NCCL cannot do."""
    vars(_init_utils).update(_check_module_states_for_sync_module_states=nothing)


def import_deepspeed() -> None:
    import_module("deepspeed")
    # It would compile an all-reduce over shared memory; without it gloo does the work.
    backend = sys.modules["deepspeed.comm.torch"]
    vars(backend)["build_shm_op"] = nothing
    for name in ("all_gather", "all_gather_into_tensor"):
        setattr(backend.TorchBackend, name, as_on_a_stream(getattr(backend.TorchBackend, name)))


def as_on_a_stream(collective: Callable[..., Any]) -> Callable[..., Any]:
    """NCCL's end in order, so ZeRO-3 waits only for the last of several. Gloo's need not."""

    @torch.no_grad()  # Autograd sees gloo's, and forbids them to write into parameters.
    def finished(*given: Any, **named: Any) -> Any:
        if (handle := collective(*given, **named)) is not None:
            handle.wait()
        return handle

    return finished

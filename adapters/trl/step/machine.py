"""A CPU in the place of the GPUs, under accelerate, FSDP and DeepSpeed."""

import os
from collections.abc import Callable
from functools import partialmethod
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest import mock

import torch

from rlparity.adapters.hardware import quick_accelerate, sharding
from rlparity.adapters.trl.step.generation import NoEngine

STAND_INS = (
    "the GPUs: CPU ranks over gloo, in float32 and with no torch.compile",
    sharding.ZERO_STAND_IN,
)
LIGER_STAND_IN = "with use_liger_kernel, its kernels for the model's layers: only its loss is used"
# Each rank would import these for itself.
HEAVY = (
    "torch._dynamo",
    "transformers.models.qwen2.modeling_qwen2",
    "accelerate.commands.launch",
)


def has_deepspeed() -> bool:
    return find_spec("deepspeed") is not None


def head_needs_triton() -> bool:
    """From 1.15, until the fused head gained a form in plain torch."""
    utils = import_module("trl.trainer.utils")
    head = getattr(utils, "_ChunkedLogProbFunction", utils)
    return head is None


def prepare() -> None:
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"  # `rollout_func` warns that it is experimental.
    os.environ["ACCELERATE_TORCH_DEVICE"] = "cpu"
    sharding.compile_nothing()
    quick_accelerate.install()
    for name in HEAVY:
        import_module(name)
    vars(import_module("trl.trainer.grpo_trainer"))["VLLMGeneration"] = NoEngine
    import_module("datasets").disable_caching()  # It would hash the tokenizer for each `map`.
    vars(import_module("transformers.trainer")).update(apply_liger_kernel=sharding.nothing)
    _allow_sharding()
    if has_deepspeed():
        _fit_deepspeed()


def _allow_sharding() -> None:
    from accelerate import PartialState

    PartialState._prepare_backend = partialmethod(_backend, PartialState._prepare_backend)
    sharding.allow_fsdp1()
    # It asks only to refuse FSDP1's broadcast on a CPU, or else to make tensors on that device.
    plugins = import_module("accelerate.utils.dataclasses")
    vars(plugins)["get_torch_accelerator_backend"] = lambda: (torch.device("cpu"), torch.cpu)
    plugin = plugins.FullyShardedDataParallelPlugin
    if not hasattr(import_module("accelerate.utils"), "get_torch_accelerator_backend"):
        plugin.__post_init__ = partialmethod(_as_on_a_gpu, plugin.__post_init__)


def _as_on_a_gpu(plugin: Any, theirs: Callable[[Any], None]) -> None:
    """Older releases of accelerate ask CUDA itself."""
    with (
        mock.patch("accelerate.utils.dataclasses.is_cuda_available", return_value=True),
        mock.patch("torch.cuda.current_device", return_value="cpu"),
    ):
        theirs(plugin)


def _backend(state: Any, theirs: Callable[..., Any], cpu: bool, *given: Any) -> Any:
    """accelerate shards only over accelerators."""
    from accelerate import DistributedType

    return theirs(state, cpu, *given) if cpu else ("gloo", DistributedType.MULTI_GPU)


def _fit_deepspeed() -> None:
    from accelerate import DeepSpeedPlugin

    sharding.import_deepspeed()
    DeepSpeedPlugin.__post_init__ = partialmethod(_scaled_down, DeepSpeedPlugin.__post_init__)


def _scaled_down(plugin: Any, theirs: Callable[[Any], None]) -> None:
    theirs(plugin)
    plugin.deepspeed_config["zero_optimization"] |= sharding.SCALED_DOWN

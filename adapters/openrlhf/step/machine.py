"""A CPU in the place of the GPUs, for OpenRLHF and its own DeepSpeed."""

import logging
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import torch
from torch.distributed.device_mesh import init_device_mesh

from rlparity.adapters.hardware import flash_attention, parameters, sharding
from rlparity.adapters.hardware.sharding import nothing
from rlparity.adapters.openrlhf.drivers.loading import load, load_without
from rlparity.adapters.openrlhf.step import cluster
from rlparity.families.lora import has_peft

OF_THE_GPU = (
    flash_attention.STAND_IN,
    "the GPU: DeepSpeed's CPU accelerator and gloo, in float32",
    "FusedAdam: an optimiser that only records its gradient",
    sharding.ZERO_STAND_IN,
)
STAND_INS = (
    "generation and the reward model: the rollouts are given, as a vLLM engine returns them",
    cluster.STAND_IN,
    *OF_THE_GPU,
)
UNUSED = ("aiohttp", "datasets", "PIL", "pylatexenc", "torchdata", "vllm")
HEAVY = (
    "accelerate.utils.deepspeed",
    "transformers.trainer",
    "transformers.models.qwen2.modeling_qwen2",
    "transformers.models.auto.tokenization_auto",
)


def _silent_bar(items: Any, **_: Any) -> Any:
    from tqdm import tqdm

    return tqdm(items, disable=True)


def _loader(rows: Any, **given: Any) -> Any:
    given["pin_memory"] = False
    return torch.utils.data.DataLoader(rows, **given)


@cache
def _mesh(_: str, shape: tuple[int, ...], mesh_dim_names: tuple[str, ...]) -> Any:
    """Made once, since its process groups would never be closed."""
    return init_device_mesh("cpu", shape, mesh_dim_names=mesh_dim_names)


def _scaled_down(make_config: Callable[..., Any], **given: Any) -> Any:
    config = make_config(**given)
    config["zero_optimization"] |= sharding.SCALED_DOWN
    return config | {"zero_allow_untested_optimizer": True}


def prepare() -> None:
    sharding.import_deepspeed()
    for name in HEAVY:
        import_module(name)
    vars(import_module("deepspeed.ops.adam"))["FusedAdam"] = parameters.Recorder
    vars(torch.cuda).update(
        current_device=sharding.current_device, set_device=nothing, synchronize=nothing
    )
    flash_attention.install_padding_helpers()
    flash_attention.module("flash_attn.utils")
    flash_attention.module("flash_attn.utils.distributed", all_gather=None)
    cluster.install()
    absent = UNUSED if has_peft() else (*UNUSED, "peft")
    for name in ("ppo_ray", "sft", "dpo", "rm"):
        load_without(absent, f"cli.train_{name}")
    load_without(absent, "trainer.ppo_trainer")
    strategy = load("utils.deepspeed.deepspeed")
    strategy.init_device_mesh = _mesh
    strategy.StatefulDataLoader = _loader
    strategy.get_train_ds_config = partial(_scaled_down, strategy.get_train_ds_config)
    strategy.get_eval_ds_config = partial(_scaled_down, strategy.get_eval_ds_config)
    strategy.DeepspeedStrategy.print = nothing
    load("utils.utils").convert_to_torch_dtype = {"fp32": torch.float32}.get
    workers = ("ray.launcher", "ray.ppo_actor", "ray.ppo_critic")
    for name in (*workers, "sft_trainer", "dpo_trainer", "rm_trainer"):
        load(f"trainer.{name}").tqdm = _silent_bar
    logging.disable(logging.WARNING)

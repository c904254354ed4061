"""A CPU in the place of the GPU under verl's workers and FSDP engine, from verl 0.5 on.

Call `install` before any of verl's workers is imported. A config must still load in float32.
"""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from rlparity.adapters.hardware import flash_attention, parameters, sharding

STAND_INS = (
    "the GPU: a CPU in float32, with gloo for NCCL and no autocast or torch.compile",
    "flash-attn: its padding helpers in plain torch, and sdpa within each sequence for its kernel",
)
_STATISTICS = (
    "empty_cache",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
)
_OF_A_GPUS_GENERATOR = ("get_rng_state", "set_rng_state", "manual_seed")


def install() -> None:
    _install_device()
    _install_attention()
    if importlib.util.find_spec("verl.plugin") and importlib.util.find_spec("verl.plugin.platform"):
        _install_platform()
    else:
        _register_engines()
    if importlib.util.find_spec("einops"):
        flash_attention.install_padding_helpers()


def give_padding_helpers(*modules: Any) -> None:
    """For the legacy actor and critic before 0.7, which import them only where there is a GPU."""
    for module in modules:
        helpers = importlib.import_module("flash_attn.bert_padding")
        names = ("index_first_axis", "pad_input", "rearrange", "unpad_input")
        vars(module).update({name: getattr(helpers, name) for name in names})


class _NoAutocast(torch.autocast):
    def __init__(self, device_type: str, *_: Any, **__: Any) -> None:
        super().__init__(device_type, enabled=False)


def _install_device() -> None:
    vars(torch.cpu).update(
        dict.fromkeys(_STATISTICS, lambda *_: 0),
        **dict.fromkeys(_OF_A_GPUS_GENERATOR, sharding.nothing),
        mem_get_info=lambda *_: (0, 0),
        get_device_name=lambda *_: "CPU",
        current_device=sharding.current_device,
    )
    vars(torch.cuda).update(get_device_capability=lambda *_: (8, 0))
    vars(torch).update(autocast=_NoAutocast)
    sharding.compile_nothing()
    torch.Tensor.pin_memory = lambda self, *_, **__: self  # type: ignore[method-assign]
    sharding.allow_fsdp1()
    sharding.shard_in_float32()


def _install_platform() -> None:
    from verl.plugin.platform.platform_cuda import PlatformCUDA
    from verl.plugin.platform.platform_manager import set_platform

    members = {
        "device_name": "cpu",
        "device_module": torch.cpu,
        "is_available": lambda _: True,
        "current_device": lambda _: sharding.current_device(),
        "communication_backend_name": lambda _: "gloo",
        "set_allocator_settings": lambda *_: None,
    }
    set_platform(type("PlatformCPU", (PlatformCUDA,), members)())
    os.environ.update(VERL_ENGINE_DEVICE="cuda", VERL_ENGINE_VENDOR="nvidia")


def _register_engines() -> None:
    try:
        from verl.workers.engine import EngineRegistry
    except ImportError:
        return  # The legacy workers need none.
    for backends in EngineRegistry._engines.values():
        for engines in backends.values() if isinstance(backends, dict) else ():
            if isinstance(engines, dict) and "cuda" in engines:
                engines["cpu"] = engines["cuda"]


def _flash_attention_forward(
    query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, *_: Any, **given: Any
) -> Tensor:
    """Causal among a row's attended tokens, or with no mask within each run of position ids.

    Tensors are (batch, sequence, head, dimension).
    """
    positions, sequence = given.get("position_ids"), query.new_zeros(query.shape[:2])
    if attention_mask is not None:
        sequence = attention_mask
    elif positions is not None:
        sequence = (positions == 0).cumsum(-1)
    visible = (sequence[:, None, :, None] == sequence[:, None, None]).tril()
    q, k, v = (x.transpose(1, 2) for x in (query, key, value))
    output = scaled_dot_product_attention(q, k, v, visible, scale=given.get("softmax_scale"))
    output = output.transpose(1, 2)
    return output if attention_mask is None else output * attention_mask[:, :, None, None]


def _install_attention() -> None:
    """`flash_attention_2` then loads, and verl wraps it for Ulysses as it would the real one."""
    from transformers import PreTrainedModel, modeling_flash_attention_utils
    from transformers.integrations import flash_attention as integration

    def as_asked(_: Any, attn_implementation: str | None, *__: Any, **___: Any) -> str:
        return attn_implementation or "sdpa"

    PreTrainedModel._check_and_adjust_attn_implementation = as_asked
    for module in (modeling_flash_attention_utils, integration):
        vars(module).update(_flash_attention_forward=_flash_attention_forward)


@contextmanager
def patched_model_class(patches: dict[str, Any]) -> Iterator[None]:
    """verl's fused head replaces `forward` on the model's class, for every model of the process.

    Build and use a worker inside this, with a dict that starts empty and stays with that worker.
    """
    from transformers import Qwen2ForCausalLM as Model

    with mock.patch.object(Model, "forward", patches.get("forward", Model.forward)):
        yield
        patches["forward"] = Model.forward


@contextmanager
def gradients_reaching(optimizer: Any, module: torch.nn.Module) -> Iterator[dict[str, Tensor]]:
    """Fills the dict in the place of the optimiser's step. It stays empty if verl skips that."""
    found: dict[str, Tensor] = {}

    def step() -> None:
        whole = parameters.gradients(module).items()
        found.update({name: g for name, g in whole if not name.endswith("score.bias")})

    with mock.patch.object(optimizer, "step", step):
        yield found

"""A CPU in the place of the GPU, and plain attention in the place of flash attention."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from rlparity.adapters.hardware.flash_attention import module

FLASH = "flash_attention_2"


class OnCpu(TorchFunctionMode):
    """The trainer names "cuda" wherever it makes or moves a tensor."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = {name: _on_cpu(value) for name, value in (kwargs or {}).items()}
        return function(*map(_on_cpu, args), **named)


def _on_cpu(argument: Any) -> Any:
    is_device = isinstance(argument, str | torch.device)
    return "cpu" if is_device and str(argument).startswith("cuda") else argument


def varlen_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens: Tensor,
    *_: Any,
    causal: bool,
    softmax_scale: float | None = None,
) -> Tensor:
    """`flash_attn_varlen_func`: tokens × heads × size, and where each sequence starts."""
    q, k, v = (x.transpose(0, 1)[None] for x in (q, k, v))
    attend = partial(scaled_dot_product_attention, is_causal=causal, scale=softmax_scale)
    spans = (slice(*ends) for ends in pairwise(cu_seqlens.tolist()))
    parts = [attend(q[:, :, span], k[:, :, span], v[:, :, span]) for span in spans]
    return torch.cat(parts, 2)[0].transpose(0, 1)


def _packed_attention(
    layer: Any, q: Tensor, k: Tensor, v: Tensor, _: None, **given: Any
) -> tuple[Tensor, None]:
    """As in the flash attention of `transformers`, a sequence starts where its position is 0."""
    positions = given["position_ids"].flatten()
    starts = torch.tensor([*(positions == 0).nonzero().flatten().tolist(), len(positions)])
    q, k, v = (x[0].transpose(0, 1) for x in (q, k, v))
    out = varlen_attention(q, k, v, starts, causal=layer.is_causal, softmax_scale=given["scaling"])
    return out[None], None


def install() -> None:
    from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS, PreTrainedModel

    module("flash_attn", flash_attn_varlen_func=varlen_attention)
    ALL_ATTENTION_FUNCTIONS[FLASH] = _packed_attention
    replace(PreTrainedModel, _check_and_adjust_attn_implementation=lambda *_, **__: FLASH)
    replace(torch.cuda, reset_peak_memory_stats=lambda: None, get_device_capability=lambda: (8, 0))
    replace(torch.cuda, mem_get_info=lambda: (1, 1))
    # Its "high" asks for TF32, which some CPUs have.
    replace(torch, set_float32_matmul_precision=lambda _: None)


def replace(owner: Any, **attributes: Any) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)


@contextmanager
def attention_restored() -> Iterator[None]:
    """Context parallelism patches the attention of the whole process."""
    from prime_rl.trainer.models.layers.attn import FlashAttention
    from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

    own = getattr(FlashAttention, "_compute_attention", None)
    try:
        with patch.object(FlashAttention, "_compute_attention", own, create=True):
            yield
    finally:
        ALL_ATTENTION_FUNCTIONS[FLASH] = _packed_attention

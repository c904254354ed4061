"""Plain torch in the place of the flash-attn package, which only moves tokens about here."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

STAND_IN = "flash-attn: its padding helpers in plain torch, and sdpa for its attention"


def module(name: str, **contents: Any) -> ModuleType:
    """Makes `import name` give a package that holds these."""
    made = sys.modules[name] = ModuleType(name)
    vars(made).update(contents, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))
    return made


def index_first_axis(x: Tensor, indices: Tensor) -> Tensor:
    return x[indices]


def unpad_input(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor, int, Tensor]:
    indices, lengths = mask.flatten().nonzero().flatten(), mask.sum(-1, dtype=torch.int32)
    starts = pad(lengths.cumsum(0, dtype=torch.int32), (1, 0))
    return x.flatten(0, 1)[indices], indices, starts, int(lengths.max()), lengths


def pad_input(hidden_states: Tensor, indices: Tensor, batch: int, seqlen: int) -> Tensor:
    padded = hidden_states.new_zeros(batch * seqlen, *hidden_states.shape[1:])
    return torch.unflatten(padded.index_copy(0, indices, hidden_states), 0, (batch, seqlen))


def install_padding_helpers() -> None:
    """Call it once `transformers` has looked for flash-attn, or that would try to use this."""
    from einops import rearrange

    module("flash_attn")
    module(
        "flash_attn.bert_padding",
        index_first_axis=index_first_axis,
        pad_input=pad_input,
        rearrange=rearrange,
        unpad_input=unpad_input,
    )

"""verl's two fused heads."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from rlparity.adapters.hardware import triton_interpreter
from rlparity.adapters.heads import ODD_CHUNK
from rlparity.api import Settings


def in_torch(states: Tensor, weight: Tensor, ids: Tensor, settings: Settings) -> Any:
    from verl.utils.experimental.torch_functional import FusedLinearForPPO

    return FusedLinearForPPO(ODD_CHUNK)(states, weight, ids, settings["temperature"])


def in_triton(states: Tensor, weight: Tensor, ids: Tensor, settings: Settings) -> Any:
    from verl.utils.kernel.linear_cross_entropy import linear_cross_entropy

    if triton_interpreter.is_on():
        _prepare_the_interpreter()
    return linear_cross_entropy(states, weight, ids, float(settings["temperature"]))


@cache
def _prepare_the_interpreter() -> None:
    from verl.utils.kernel import kernels

    triton_interpreter.prepare()
    vars(torch.cuda.nvtx).update(range=nullcontext)
    for name in ("efficient_entropy_forward", "efficient_entropy_backward"):
        setattr(kernels, name, partial(_as_if_on_a_gpu, getattr(kernels, name)))


def _as_if_on_a_gpu(function: Callable[..., Any], *given: Any) -> Any:
    with mock.patch.object(Tensor, "is_cuda", True, create=True):
        return function(*given)

"""Hidden states as a fused norm gives them: the same numbers, in a view of the kernel's buffer.

Autograd treats such a view apart, and a head that is sound without one may lose its gradient.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor


class _OutOfAKernel(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, states: Tensor) -> Tensor:
        return states.flatten(0, -2).clone().view(states.shape)

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> Tensor:
        return gradients[0]


def _replaced(_: torch.nn.Module, __: Any, output: Any) -> None:
    if isinstance(getattr(output, "last_hidden_state", None), Tensor):
        output.last_hidden_state = _OutOfAKernel.apply(output.last_hidden_state)


def fused_norm(on: bool) -> AbstractContextManager[Any]:
    """For every model that runs meanwhile."""
    return torch.nn.modules.module.register_module_forward_hook(_replaced) if on else nullcontext()

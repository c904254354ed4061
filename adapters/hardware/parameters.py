"""A model's weights and gradients as whole tensors, however it is sharded. Every rank must call."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.nn.functional import pad

from rlparity.api import Job, gradients_of, plain_name

Stretches = list[tuple[str | None, torch.Size]]
"""The name and shape of each part of a flat parameter. A gap has no name."""


class Recorder(torch.optim.Optimizer):
    """Sets each parameter to its gradient, whose shards are then gathered as weights are."""

    def __init__(self, parameters: Any, lr: float = 1.0, **_: Any) -> None:
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for parameter in (each for group in self.param_groups for each in group["params"]):
            parameter.zero_() if parameter.grad is None else parameter.copy_(parameter.grad)


@torch.no_grad()
def load(job: Job, model: torch.nn.Module, role: Any) -> None:
    """`job.load`, also where a forward pass has left the model gathered."""
    if units := list(_fsdp1_units(model)):
        _into_fsdp1(units, job.weights(role))
        model.zero_grad()
        return
    for unit in model.modules():
        getattr(unit, "reshard", lambda: None)()
    with _out_of_zero_3(model):
        job.load(model, role)


@torch.no_grad()
def recorded(model: torch.nn.Module) -> dict[str, Tensor]:
    """What a `Recorder` has left in the parameters that are trained."""
    named = {plain_name(name): x for name, x in model.named_parameters()}
    frozen = {name for name, x in named.items() if not x.requires_grad}
    # FSDP1 freezes a whole unit, or with `use_orig_params` any of its parameters.
    if found := _out_of_fsdp1(model, lambda flat: flat._local_shard * flat.requires_grad):
        return {name: x for name, x in found.items() if name not in frozen}
    with _out_of_zero_3(model):
        return {
            name: (x.full_tensor() if isinstance(x, DTensor) else x).detach().clone()
            for name, x in named.items()
            if name not in frozen
        }


def gradients(model: torch.nn.Module) -> dict[str, Tensor]:
    """Under FSDP1 or FSDP2, and before the optimiser's step."""
    found = _out_of_fsdp1(model, lambda x: torch.zeros_like(x) if x.grad is None else x.grad)
    return found or gradients_of(model.named_parameters())


def _fsdp1_units(model: torch.nn.Module) -> Iterator[tuple[Any, Stretches]]:
    for prefix, unit in model.named_modules():
        if (handle := vars(unit).get("_handle")) is not None:
            flat = handle.flat_param
            names = (plain_name(f"{prefix}.{name}".lstrip(".")) for name in flat._fqns)
            named = zip(names, flat._shapes, strict=True)
            sizes = zip(flat._numels_with_padding, flat._is_padding_mask, strict=True)
            yield handle, [(None, torch.Size([n])) if gap else next(named) for n, gap in sizes]


def _is_gathered(handle: Any) -> bool:
    return hasattr(handle.flat_param, "_full_param_padded") and not handle.needs_unshard()


def _into_fsdp1(units: list[tuple[Any, Stretches]], weights: dict[str, Tensor]) -> None:
    for handle, stretches in units:
        flat = handle.flat_param
        if handle.uses_sharded_strategy and _is_gathered(handle):
            handle.reshard(True)
        whole = torch.cat([weights.get(n or "", torch.zeros(s)).flatten() for n, s in stretches])
        start = handle.rank * len(flat) if handle.uses_sharded_strategy else 0
        flat.data.copy_(pad(whole, (0, len(flat)))[start : start + len(flat)])


def _out_of_fsdp1(model: torch.nn.Module, shard_of: Callable[[Any], Tensor]) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for handle, stretches in _fsdp1_units(model):
        whole = shard = shard_of(handle.flat_param).detach().clone()
        if handle.uses_sharded_strategy:
            whole = shard.new_empty(handle.world_size * len(shard))
            dist.all_gather_into_tensor(whole, shard, handle.process_group)
        sizes = [shape.numel() for _, shape in stretches]
        pieces = zip(stretches, whole[: sum(sizes)].split(sizes), strict=True)
        found |= {name: piece.view(shape).clone() for (name, shape), piece in pieces if name}
    return found


def _out_of_zero_3(model: torch.nn.Module) -> AbstractContextManager[Any]:
    parameters = list(model.parameters())
    if not hasattr(parameters[0], "ds_id"):  # It marks what it shards.
        return nullcontext()
    import deepspeed

    gathered: AbstractContextManager[Any] = deepspeed.zero.GatheredParameters(parameters, 0)
    return gathered

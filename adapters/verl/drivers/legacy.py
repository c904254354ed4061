"""The legacy actor and critic, which 0.7 trains with by default, on given micro-batches."""

import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from rlparity.adapters.verl.drivers.engine import Fields, beside_the_loss
from rlparity.api import Outputs, Step

STAND_INS = (
    "the model: given outputs",
    "the split: micro-batches are given, and are not those of a batch's only update",
    "backward() and FSDP: what the worker would backpropagate is summed, and ranks averaged",
)


class _Data:
    """Stands for a batch, a mini-batch or a micro-batch, whose parts are known."""

    def __init__(self, fields: dict[str, Tensor], parts: list["_Data"]) -> None:
        self.batch, self.parts = fields, parts
        self.non_tensor_batch: dict[str, Any] = {}
        self.meta_info = {"temperature": 1.0}

    def split(self, _: int) -> list["_Data"]:
        return self.parts

    def select(self, *_: Any, **__: Any) -> "_Data":
        return self

    to = select


def update_actor(config: Any, step: Step, fields_of: Fields) -> Outputs:
    from verl import __version__
    from verl.workers.actor.dp_actor import DataParallelPPOActor

    def forward(fields: dict[str, Tensor], **_: Any) -> Any:
        outputs = {"entropys": fields.get("entropy"), "log_probs": fields["log_probs"]}
        return tuple(outputs.values()) if __version__.startswith("0.7.0") else outputs

    return _update(DataParallelPPOActor.update_policy, forward, config, step, fields_of)


def update_critic(config: Any, step: Step, fields_of: Fields) -> Outputs:
    from verl.workers.critic.dp_critic import DataParallelPPOCritic

    method = DataParallelPPOCritic.update_critic
    return _update(method, lambda fields: fields["new_values"], config, step, fields_of)


def _update(
    method: Any, forward: Callable[..., Any], config: Any, step: Step, fields_of: Fields
) -> Outputs:
    _without_a_gpu()
    losses: list[Tensor] = []
    logged = []
    for rank in step:
        parts = [_Data({**fields_of(each), "response_mask": each.mask.long()}, []) for each in rank]
        # With one mini-batch it would take its own log-probs for the old ones.
        data = _Data(parts[0].batch, [_Data({}, parts), _Data({}, [])])
        with mock.patch.object(Tensor, "backward", lambda loss: losses.append(loss)):
            logged.append(method(_worker(config, len(parts), forward), data))
    metrics = {name: values[0] for name, values in logged[0].items() if isinstance(values, list)}
    return {"loss": sum(losses) / len(step), **beside_the_loss(metrics)}


def _worker(config: Any, micro_batches: int, forward: Callable[..., Any]) -> Any:
    sizes = {"ppo_mini_batch_size": micro_batches, "ppo_micro_batch_size_per_gpu": 1}
    vars(config).update(sizes, use_dynamic_bsz=False)
    idle = SimpleNamespace(train=lambda: None, zero_grad=lambda: None)
    return SimpleNamespace(
        **{
            f"{role}_{part}": idle
            for role in ("actor", "critic")
            for part in ("module", "optimizer")
        },
        config=config,
        scaler=None,
        use_prefix_grouper=False,
        _forward_micro_batch=forward,
        _optimizer_step=lambda: torch.zeros(()),
    )


def _without_a_gpu() -> None:
    for name in ("actor.dp_actor", "critic.dp_critic"):
        vars(importlib.import_module(f"verl.workers.{name}")).update(get_device_id=lambda: "cpu")
    logging = importlib.import_module("verl.utils.profiler.performance")
    vars(logging).update(_get_current_mem_info=lambda *_, **__: ("0",) * 4)

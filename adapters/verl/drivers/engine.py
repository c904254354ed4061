"""Drivers of the losses that verl's training engine calls for each micro-batch."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from rlparity.api import Outputs, Settings, Step
from rlparity.families import Batch

STAND_INS = (
    "the model: given outputs, unpadded and shifted by one as the engine returns them",
    "the engine's counts: valid tokens and rows of the whole step, and the number of ranks",
    "gradient accumulation: micro-batches are summed and ranks averaged",
)
Fields = Callable[[Batch], dict[str, Tensor]]
"""A micro-batch's tensors under verl's names, the model's outputs among them."""


def attention_mask(mask: Tensor) -> Tensor:
    """One prompt token, then the response up to its last valid token."""
    return pad(mask.flip(1).cumsum(1).flip(1) > 0, (1, 0), value=True)


def unpadded(output: Tensor, mask: Tensor) -> Tensor:
    return pad(output, (0, 1))[attention_mask(mask)]


@lru_cache(maxsize=64)
def _non_tensors(rows: int, **values: int) -> dict[str, Any]:
    """Wrapping these costs as much as the loss, and a case's variants share them."""
    from tensordict import TensorDict
    from verl.utils.tensordict_utils import assign_non_tensor

    data = TensorDict({}, rows)
    assign_non_tensor(data, **values)
    return {name: data.get(name) for name in values}


def micro_batch(step: Step, mask: Tensor, **fields: Tensor) -> Any:
    from tensordict import TensorDict

    ids = torch.ones_like(mask, dtype=torch.long)
    fields |= {"prompts": ids[:, :1], "responses": ids, "response_mask": mask.long()}
    fields["attention_mask"] = attention_mask(mask).long()
    masks = [batch.mask for rank in step for batch in rank]
    counts = _non_tensors(
        len(mask),
        dp_size=len(step),
        batch_num_tokens=sum(int(each.sum()) for each in masks),
        global_batch_size=sum(len(each) for each in masks),
    )
    return TensorDict(fields | counts, len(mask))


def beside_the_loss(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """A logged copy of the loss would repeat each of its findings."""
    return {name: value for name, value in metrics.items() if not name.endswith("loss")}


def accumulate(step: Step, loss_of: Callable[[Batch], tuple[Tensor, Any]]) -> Outputs:
    results = [loss_of(batch) for rank in step for batch in rank]
    # Its own class of metric holds a list of values.
    logged = {k: x.values[0] if hasattr(x, "aggregate") else x for k, x in results[0][1].items()}
    return {"loss": sum(loss for loss, _ in results) / len(step), **beside_the_loss(logged)}


def declared_by(config_class: Any, settings: Settings) -> dict[str, Any]:
    return {name: settings[name] for name in config_class.__dataclass_fields__ if name in settings}


def actor_config(settings: Settings) -> Any:
    from verl.workers.config import ActorConfig, PolicyLossConfig

    policy_loss = PolicyLossConfig(**declared_by(PolicyLossConfig, settings))
    required = {"strategy": "fsdp", "rollout_n": 1, "use_dynamic_bsz": True}
    return ActorConfig(
        **declared_by(ActorConfig, {"policy_loss": policy_loss, **required, **settings})
    )


def update_actor(config: Any, step: Step, fields_of: Fields) -> Outputs:
    from verl.workers.utils.losses import ppo_loss

    def loss_of(batch: Batch) -> Any:
        given = fields_of(batch)
        made = {
            k: unpadded(given.pop(k), batch.mask) for k in ("log_probs", "entropy") if k in given
        }
        return ppo_loss(config, made, micro_batch(step, batch.mask, **given))

    return accumulate(step, loss_of)


def update_critic(config: Any, step: Step, fields_of: Fields) -> Outputs:
    from verl.workers.utils.losses import value_loss

    def loss_of(batch: Batch) -> Any:
        given = fields_of(batch)
        made = {"values": unpadded(given.pop("new_values"), batch.mask)}
        return value_loss(config, made, micro_batch(step, batch.mask, **given))

    return accumulate(step, loss_of)


def supervised_loss(step: Step, settings: Settings) -> Outputs:
    from verl.workers.utils.losses import sft_loss

    def loss_of(batch: Batch) -> Any:
        attended = attention_mask(batch.mask)
        offsets = pad(attended.sum(1).cumsum(0), (1, 0))
        log_probs, loss_mask = (
            torch.nested.nested_tensor_from_jagged(values, offsets)
            for values in (
                unpadded(batch.logp, batch.mask),
                pad(batch.mask.long(), (1, 0))[attended],
            )
        )
        data = micro_batch(step, batch.mask, loss_mask=loss_mask)
        return sft_loss(None, {"log_probs": log_probs}, data)

    return accumulate(step, loss_of)


def teacher_loss(step: Step, settings: Settings) -> Outputs:
    from verl.trainer.distillation.losses import distillation_loss
    from verl.workers.config import DistillationConfig, DistillationLossConfig

    def loss_of(batch: Batch) -> Any:
        offsets = pad(attention_mask(batch.mask).sum(1).cumsum(0), (1, 0))
        teacher = unpadded(batch.ref_logp, batch.mask)[:, None]
        data = micro_batch(step, batch.mask)
        data["teacher_logprobs"] = torch.nested.nested_tensor_from_jagged(teacher, offsets)
        output = {"log_probs": unpadded(batch.logp, batch.mask)}
        return distillation_loss(config, DistillationConfig(distillation_loss=loss), output, data)

    config = actor_config(settings)
    loss = DistillationLossConfig(
        loss_mode=settings["distillation_loss.loss_mode"],
        loss_max_clamp=settings["loss_max_clamp"],
        use_policy_gradient=False,
    )
    return accumulate(step, loss_of)

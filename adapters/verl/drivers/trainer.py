"""Drivers of what verl's trainer does to a whole batch between sampling and training."""

import json
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlparity.adapters.verl.drivers import engine, losses
from rlparity.api import Outputs, Settings
from rlparity.families import Batch

REWARD_STAND_IN = "the reward manager: a row's score lies on its last token"
RUNNING: dict[str, Any] = {}
"""What lasts from one call to the next."""


def proto(mask: Tensor, **tensors: Tensor) -> Any:
    from verl import DataProto

    return DataProto.from_dict(tensors={"response_mask": mask.long(), **tensors})


def uids(group: Tensor) -> Any:
    return np.array([f"prompt-{each}" for each in group.tolist()], dtype=object)


def on_last_token(rewards: Tensor, mask: Tensor) -> Tensor:
    scores = torch.zeros_like(mask, dtype=rewards.dtype)
    scores[torch.arange(len(mask)), mask.cumsum(1).argmax(1)] = rewards
    return scores


def estimate(name: str, data: Any, settings: Settings) -> Any:
    from verl.trainer.config import AlgoConfig
    from verl.trainer.ppo.ray_trainer import compute_advantage

    config = AlgoConfig(adv_estimator=name, **settings)
    return compute_advantage(
        data,
        adv_estimator=name,
        gamma=config.gamma,
        lam=config.lam,
        norm_adv_by_std_in_grpo=config.norm_adv_by_std_in_grpo,
        config=config,
    ).batch


def group_advantage(name: str, batch: Batch, settings: Settings) -> Outputs:
    data = proto(batch.mask, token_level_rewards=on_last_token(batch.rewards, batch.mask))
    data.non_tensor_batch["uid"] = uids(batch.group)
    return {"advantages": estimate(name, data, settings)["advantages"]}


def greedy_baseline_advantage(name: str, batch: Batch, settings: Settings) -> Outputs:
    scores = on_last_token(batch.rewards, batch.mask)
    data = proto(batch.mask, token_level_rewards=scores, reward_baselines=batch.greedy_rewards)
    return {"advantages": estimate(name, data, settings)["advantages"]}


def two_reward_advantage(name: str, batch: Batch, settings: Settings) -> Outputs:
    data = proto(
        batch.mask,
        token_level_rewards=on_last_token(batch.rewards, batch.mask),
        prompts=torch.ones_like(batch.mask[:, :1], dtype=torch.long),
        attention_mask=engine.attention_mask(batch.mask).long(),
    )
    scores = {"first": batch.rewards, "second": batch.second_rewards}
    data.non_tensor_batch = {key: np.array(each.tolist()) for key, each in scores.items()}
    data.non_tensor_batch["uid"] = uids(batch.group)
    weights = json.loads(settings["gdpo_reward_weights"] or "null")
    config = {"gdpo_reward_keys": list(scores), "gdpo_reward_weights": weights}
    return {"advantages": estimate(name, data, config)["advantages"]}


def return_advantage(name: str, batch: Batch, settings: Settings, **given: Tensor) -> Outputs:
    data = proto(batch.mask, token_level_rewards=batch.token_rewards, **given)
    result = estimate(name, data, settings)
    return {"advantages": result["advantages"], "returns": result["returns"]}


def critic_advantage(name: str, batch: Batch, settings: Settings) -> Outputs:
    return return_advantage(name, batch, settings, values=batch.values)


def token_baseline_advantage(name: str, batch: Batch, settings: Settings) -> Outputs:
    data = proto(
        batch.mask,
        token_level_rewards=batch.token_rewards,
        old_log_probs=batch.old_logp,
        sum_pi_squared=batch.sum_pi_squared,
    )
    data.non_tensor_batch["uid"] = uids(batch.group)
    return {"advantages": estimate(name, data, settings)["advantages"]}


def penalised_rewards(batch: Batch, settings: Settings) -> Outputs:
    from verl.trainer.ppo.core_algos import FixedKLController
    from verl.trainer.ppo.ray_trainer import apply_kl_penalty

    data = proto(
        batch.mask,
        token_level_scores=batch.token_rewards,
        old_log_probs=batch.old_logp,
        ref_log_prob=batch.ref_logp,
    )
    controller = FixedKLController(settings["kl_coef"])
    data, logged = apply_kl_penalty(data, controller, settings["kl_penalty"])
    return {"rewards": data.batch["token_level_rewards"], **logged}


def adapted_coefficient(batch: Batch, settings: Settings) -> Outputs:
    from verl.trainer.ppo.core_algos import get_kl_controller
    from verl.trainer.ppo.ray_trainer import apply_kl_penalty

    if not batch.earlier_steps:
        RUNNING["controller"] = get_kl_controller(SimpleNamespace(type="adaptive", **settings))
    log_probs = {"old_log_probs": batch.old_logp, "ref_log_prob": batch.ref_logp}
    data = proto(batch.mask, token_level_scores=torch.zeros(batch.mask.shape), **log_probs)
    apply_kl_penalty(data, RUNNING["controller"], "kl")
    return {"kl_coef": torch.tensor(RUNNING["controller"].value)}


def corrected(batch: Batch, settings: Settings) -> Any:
    """The batch's fields, and the metrics."""
    from verl.trainer.ppo.rollout_corr_helper import compute_rollout_correction_and_add_to_batch

    data = proto(batch.mask, old_log_probs=batch.old_logp, rollout_log_probs=batch.rollout_logp)
    data, logged = compute_rollout_correction_and_add_to_batch(data, settings)
    return data.batch, logged


def importance_weights(batch: Batch, settings: Settings) -> Outputs:
    fields, logged = corrected(batch, settings)
    return {"weights": fields["rollout_is_weights"], **logged}


def kept_tokens(batch: Batch, settings: Settings) -> Outputs:
    fields, logged = corrected(batch, settings)
    return {"kept": fields["response_mask"].double(), **logged}


def corrected_policy_loss(caller: losses.Caller, batch: Batch, settings: Settings) -> Outputs:
    weights = {"rollout_is_weights": corrected(batch, settings)[0]["rollout_is_weights"]}
    fields, config = losses.policy_fields(batch) | weights, engine.actor_config(settings)
    return {"loss": caller(config, [[batch]], lambda _: fields)["loss"]}

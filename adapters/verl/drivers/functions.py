"""Drivers of the loss functions themselves. Before 0.7 their caller needs a model and GPUs."""

from typing import Any

import torch

from rlparity.adapters.verl.drivers.engine import actor_config
from rlparity.api import Outputs, Settings
from rlparity.families import Batch


def _registered_loss(loss_mode: str, batch: Batch, config: Any) -> Outputs:
    from verl.trainer.ppo.core_algos import get_policy_loss_fn

    # Seeded, since clip_cov draws random numbers.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        loss, *logged = get_policy_loss_fn(loss_mode)(
            old_log_prob=batch.old_logp,
            log_prob=batch.logp,
            advantages=batch.advantages,
            response_mask=batch.mask.long(),
            loss_agg_mode=config.loss_agg_mode,
            config=config,
        )
    metrics = logged[0] if isinstance(logged[0], dict) else {}
    return {"loss": loss, **metrics}


def policy_loss(loss_mode: str, batch: Batch, settings: Settings) -> Outputs:
    return _registered_loss(loss_mode, batch, actor_config(settings))


def bypass_loss(loss_mode: str, batch: Batch, settings: Settings) -> Outputs:
    block = {"rollout_correction": dict(settings)}
    return policy_loss(loss_mode, batch, {**settings, "policy_loss": block})


def vanilla_loss(fixed: Settings, batch: Batch, settings: Settings) -> Outputs:
    return {"loss": policy_loss("vanilla", batch, {**settings, **fixed})["loss"]}


def untyped_policy_loss(loss_mode: str, batch: Batch, settings: Settings) -> Outputs:
    """0.5 has no config classes for the actor."""
    from omegaconf import OmegaConf

    config = OmegaConf.create({**settings, "policy_loss": dict(settings)})
    return _registered_loss(loss_mode, batch, config)


def unregistered_vanilla_loss(batch: Batch, settings: Settings) -> Outputs:
    """In 0.5 the default loss is outside the registry."""
    from verl.trainer.ppo.core_algos import compute_policy_loss

    loss, *_ = compute_policy_loss(
        old_log_prob=batch.old_logp,
        log_prob=batch.logp,
        advantages=batch.advantages,
        response_mask=batch.mask.long(),
        cliprange=settings["clip_ratio"],
        cliprange_low=settings["clip_ratio_low"],
        cliprange_high=settings["clip_ratio_high"],
        clip_ratio_c=settings["clip_ratio_c"],
        loss_agg_mode=settings["loss_agg_mode"],
    )
    return {"loss": loss}


def kl_estimate(batch: Batch, settings: Settings) -> Outputs:
    from verl.trainer.ppo.core_algos import agg_loss, kl_penalty

    estimates = kl_penalty(batch.logp, batch.ref_logp, settings["kl_loss_type"])
    return {"loss": agg_loss(estimates, batch.mask.long(), settings["loss_agg_mode"])}


def entropy_of_logits(batch: Batch, settings: Settings) -> Outputs:
    from verl.trainer.ppo.core_algos import compute_entropy_loss

    mode = settings["loss_agg_mode"]
    return {"entropy": compute_entropy_loss(batch.logits, batch.mask.long(), mode)}


def critic_loss(batch: Batch, settings: Settings) -> Outputs:
    from verl.trainer.ppo.core_algos import compute_value_loss

    loss, _ = compute_value_loss(
        vpreds=batch.new_values,
        returns=batch.returns,
        values=batch.values,
        response_mask=batch.mask.long(),
        **settings,
    )
    return {"loss": loss}


def mismatch_weights(batch: Batch, settings: Settings) -> Outputs:
    """0.6.0 has an earlier form of rollout correction."""
    from verl.trainer.ppo.mismatch_helper import compute_rollout_importance_weights

    weights, _ = compute_rollout_importance_weights(
        batch.old_logp,
        batch.rollout_logp,
        batch.mask.long(),
        rollout_is_veto_threshold=None,
        **settings,
    )
    return {"weights": weights.batch["rollout_is_weights"]}


def aggregate(batch: Batch, settings: Settings) -> Outputs:
    from verl.trainer.ppo.core_algos import agg_loss

    return {"loss": agg_loss(batch.logp, batch.mask.long(), **settings)}

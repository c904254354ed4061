"""Each term of the actor's and the critic's loss, through the caller of a release's default."""

from collections.abc import Callable
from typing import Any

import torch

from rlparity.adapters.verl.drivers import engine, legacy
from rlparity.adapters.verl.drivers.engine import Fields, actor_config, declared_by
from rlparity.api import Outputs, Release, Settings, Step
from rlparity.families import Batch

Caller = Callable[[Any, Step, Fields], Outputs]
"""A function and not its module, so that a finding's script can hold a copy of it."""


def workers_of(release: Release) -> Any:
    """The module with the two callers, `update_actor` and `update_critic`, and their stand-ins."""
    return engine if release.at_least(0, 8) else legacy


def policy_fields(batch: Batch) -> dict[str, torch.Tensor]:
    return {
        "log_probs": batch.logp,
        "old_log_probs": batch.old_logp,
        "advantages": batch.advantages,
    }


def policy_loss(loss_mode: str, caller: Caller, step: Step, settings: Settings) -> Outputs:
    config = actor_config({"loss_mode": loss_mode, **settings})
    return caller(config, step, policy_fields)


def seeded_policy_loss(loss_mode: str, caller: Caller, step: Step, settings: Settings) -> Outputs:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return policy_loss(loss_mode, caller, step, settings)


def bypass_loss(loss_mode: str, caller: Caller, step: Step, settings: Settings) -> Outputs:
    # The block as the trainer's apply_bypass_mode leaves it.
    block = {"loss_mode": loss_mode, "rollout_correction": dict(settings)}
    return policy_loss(loss_mode, caller, step, {**settings, "policy_loss": block})


def vanilla_loss(caller: Caller, fixed: Settings, batch: Batch, settings: Settings) -> Outputs:
    return {"loss": policy_loss("vanilla", caller, [[batch]], {**settings, **fixed})["loss"]}


def _without_advantages(like: torch.Tensor) -> dict[str, torch.Tensor]:
    """They leave another term alone in the loss."""
    return dict.fromkeys(("log_probs", "old_log_probs", "advantages"), torch.zeros_like(like))


def kl_loss(caller: Caller, step: Step, settings: Settings) -> Outputs:
    def fields(batch: Batch) -> dict[str, torch.Tensor]:
        own = {"log_probs": batch.logp, "ref_log_prob": batch.ref_logp}
        return _without_advantages(batch.logp) | own

    config = actor_config({**settings, "use_kl_loss": True})
    return {"loss": caller(config, step, fields)["loss"]}


def entropy_loss(caller: Caller, step: Step, settings: Settings) -> Outputs:
    def fields(batch: Batch) -> dict[str, torch.Tensor]:
        return _without_advantages(batch.entropy) | {"entropy": batch.entropy}

    return {"loss": caller(actor_config(settings), step, fields)["loss"]}


def critic_loss(caller: Caller, step: Step, settings: Settings) -> Outputs:
    from verl.workers.config import CriticConfig

    def fields(batch: Batch) -> dict[str, torch.Tensor]:
        return {"new_values": batch.new_values, "values": batch.values, "returns": batch.returns}

    # Without a model_config, 0.7 would load a model's.
    required = {"strategy": "fsdp", "use_dynamic_bsz": True, "model_config": {}}
    config = CriticConfig(**declared_by(CriticConfig, {**required, **settings}))
    return caller(config, step, fields)

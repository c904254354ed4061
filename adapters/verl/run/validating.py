"""verl's own check of a config, with the tiny model in the place of the run's."""

from collections.abc import Collection
from copy import deepcopy
from functools import partial
from types import SimpleNamespace
from typing import Any

from rlparity.adapters.verl.step.config import ACTOR, POLICY, ROLLOUT
from rlparity.configs import Refused, as_the_framework, tiny_checkpoint

MICRO_BATCHES = (f"{ACTOR}.ppo", "critic.ppo", f"{ROLLOUT}.log_prob", f"{POLICY}.ref.log_prob")
NOT_FOR_THE_TINY_MODEL = ("tokenizer_path", "hf_config_path", "external_lib", "lora_adapter_path")


def needs_critic(config: Any) -> bool:
    enabled = config.critic.get("enable")
    return bool(config.algorithm.adv_estimator == "gae" if enabled is None else enabled)


def validate(config: Any, instead: dict[str, Any], foreign: dict[str, Any]) -> None:
    """`foreign` is what a recipe adds, with verl's own value for each key, or None."""
    from omegaconf import OmegaConf

    config = deepcopy(config)
    OmegaConf.set_struct(config, False)
    with as_the_framework():
        for key, value in instead.items():
            OmegaConf.update(config, key, value)
        if foreign:
            config = OmegaConf.create(OmegaConf.to_container(config, resolve=True))
        for key, value in foreign.items():
            if value is None:
                _remove(config, key)
            else:
                OmegaConf.update(config, key, value)
        if needs_critic(config):
            _with_the_tiny_model(config.critic.model)
        # It would ask vLLM for the largest rank that it serves.
        config.actor_rollout_ref.model.update(lora_rank=0, lora={})
        _check(config)


def require_registered(config: Any) -> None:
    from verl.trainer.ppo.core_algos import get_adv_estimator_fn, get_policy_loss_fn

    try:
        get_adv_estimator_fn(config.algorithm.adv_estimator)
        # In 0.5 the default is outside the registry.
        if (loss := config.actor_rollout_ref.actor.policy_loss.loss_mode) != "vanilla":
            get_policy_loss_fn(loss)
    except ValueError as error:
        raise Refused(f"{error}. If your own code registers it, name that with --plugin") from None


def _remove(config: Any, key: str) -> None:
    """With the sections that it leaves empty."""
    from omegaconf import OmegaConf

    section, _, name = key.rpartition(".")
    if (parent := OmegaConf.select(config, section)) is not None:
        parent.pop(name, None)
        if section and not len(parent):
            _remove(config, section)


def filled_in(config: Any, changed: Collection[str]) -> dict[str, int]:
    """The sizes that a partial config leaves open, to suit those that it sets."""
    from omegaconf import OmegaConf

    select = partial(OmegaConf.select, config)
    whole, mini = "data.train_batch_size", f"{ACTOR}.ppo_mini_batch_size"
    sizes = {whole: select(mini), mini: select(whole)}
    sizes = {key: size for key, size in sizes.items() if key not in changed}
    if whole in sizes and mini in sizes:
        del sizes[whole], sizes[mini]
    for each in MICRO_BATCHES:
        keys = [f"{each}_micro_batch_size{ending}" for ending in ("", "_per_gpu")]
        sizes |= {keys[1]: 1} if all(select(key) is None for key in keys) else {}
    return sizes


def _with_the_tiny_model(model: Any) -> None:
    """The critic's config loads the tokenizer as it is built."""
    model.path = tiny_checkpoint()
    model.update({name: None for name in NOT_FOR_THE_TINY_MODEL if name in model})


def _check(config: Any) -> None:
    from verl.trainer.ppo.ray_trainer import RayPPOTrainer

    actor, critic = config.actor_rollout_ref.actor, needs_critic(config)
    reference = config.algorithm.use_kl_in_reward or actor.use_kl_loss
    if in_the_trainer := getattr(RayPPOTrainer, "_validate_config", None):
        trainer = SimpleNamespace(config=config, use_critic=critic, use_reference_policy=reference)
        in_the_trainer(trainer)
    else:
        from verl.utils.config import validate_config

        validate_config(config, reference, critic)

"""Options whose defaults come from the config that verl ships."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any, cast

from rlparity.adapters.declaring import varying
from rlparity.api import Option

Varied = Mapping[str, Sequence[Any]]
"""Values to try, by the name of a setting."""

INVALID: Varied = {
    "clip_ratio_low": (-0.2,),
    "clip_ratio_high": (-0.2,),
    "clip_ratio_c": (0.5,),
    "tau_pos": (-1.0,),
    "clip_cov_ratio": (-0.1,),
    "kl_cov_ratio": (-0.1,),
    "dro_beta": (-0.1,),
    "kl_loss_coef": (-0.1,),
    "cliprange_value": (-0.5,),
    "gamma": (1.5,),
    "lam": (-0.5,),
    "rollout_is_threshold": (-2.0,),
    "rollout_rs_threshold": (-2.0,),
}

ADMITS = {"loss_agg_mode": {"padding": "verl documents that this mode divides by the padded width"}}


@cache
def _trainer_config() -> dict[str, Any]:
    from omegaconf import OmegaConf

    with (files("verl.trainer.config") / "_generated_ppo_trainer.yaml").open("rb") as file:
        return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.load(file)))


def section(path: str) -> dict[str, Any]:
    """One block of the default config of a training run, by its dotted path."""
    block = _trainer_config()
    for key in path.split("."):
        block = block[key]
    return block


def actor() -> dict[str, Any]:
    return section("actor_rollout_ref.actor") | section("actor_rollout_ref.actor.policy_loss")


def options(defaults: Mapping[str, Any], varied: Varied) -> dict[str, Option]:
    return {
        name: replace(
            varying(defaults[name], values, INVALID.get(name, ())), admits=ADMITS.get(name, {})
        )
        for name, values in varied.items()
    }

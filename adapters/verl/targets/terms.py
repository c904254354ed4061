"""Targets for the other terms of training: KL, entropy, value, supervised and distillation."""

from dataclasses import replace
from functools import partial
from typing import Any

from rlparity.adapters.declaring import KEEPS_STATE, apart_from
from rlparity.adapters.verl.claims import terms as claims
from rlparity.adapters.verl.claims.aggregation import aggregation_claim, modes
from rlparity.adapters.verl.drivers import engine, functions, losses, shipped, trainer
from rlparity.adapters.verl.targets.policy import through, through_default
from rlparity.api import Claim, Domain, Option, Release, Target
from rlparity.families import CRITIC, LOGITS, TOKENS
from rlparity.families.regimes import CONSECUTIVE_RECIPES

KL_TYPES: dict[tuple[int, ...], tuple[str, ...]] = {
    (0, 5): tuple(claims.ESTIMATORS),
    (0, 6): (*claims.ESTIMATORS, "k1+", "abs+", "k2+", "k3+"),
}


def _kl_target(release: Release, varied: shipped.Varied, **driver: Any) -> Target:
    from verl.trainer.ppo.core_algos import kl_penalty

    defaults = shipped.actor()
    types = {"kl_loss_type": release.pick(KL_TYPES)}
    return Target(
        **driver,
        claims={"loss": claims.kl_claim(release)},
        options=shipped.options(defaults, {**types, **modes(release, defaults), **varied}),
        location=kl_penalty,
        requires=apart_from(defaults, {"use_kl_loss": True}),
        covers=["kl_loss"],
        topic="KL",
    )


def kl_loss_target(release: Release) -> Target:
    return _kl_target(
        release,
        {"kl_loss_coef": (0.5,)},
        **through_default(release, losses.kl_loss),
        description="The KL term of the actor's loss, under use_kl_loss",
    )


def kl_estimate_target(release: Release) -> Target:
    description = "The aggregated KL estimate, before its coefficient"
    return _kl_target(release, {}, run=functions.kl_estimate, description=description)


def aggregation_target(release: Release) -> Target:
    from verl.trainer.ppo.core_algos import agg_loss

    defaults = {"loss_agg_mode": shipped.actor()["loss_agg_mode"]}
    horizon = {"loss_scale_factor": Option(8)}
    return Target(
        run=functions.aggregate,
        claims={"loss": aggregation_claim(release)},
        options=shipped.options(defaults, modes(release, defaults)) | horizon,
        exempt=dict.fromkeys(("poison", "empty"), "the policy losses hold the same code to it"),
        description="The aggregation of every loss on its own, with a fixed loss_scale_factor",
        location=agg_loss,
    )


def kl_reward_target(release: Release) -> Target:
    from verl.trainer.ppo.ray_trainer import apply_kl_penalty

    defaults = shipped.section("algorithm") | shipped.section("algorithm.kl_ctrl")
    varied = {"kl_penalty": ("abs", "mse", "low_var_kl"), "kl_coef": (0.5,)}
    return Target(
        run=trainer.penalised_rewards,
        claims={"rewards": claims.KL_IN_REWARD},
        options=shipped.options(defaults, varied),
        description="The KL penalty in the reward, under use_kl_in_reward",
        reach="caller",
        location=apply_kl_penalty,
        requires=apart_from(defaults, {"use_kl_in_reward": True}),
        covers=["kl_in_reward"],
    )


def adaptive_kl_target(release: Release) -> Target:
    from verl.trainer.ppo.core_algos import AdaptiveKLController

    varied = {"kl_coef": (0.5,), "target_kl": (0.01,), "horizon": (50,)}
    return Target(
        run=trainer.adapted_coefficient,
        claims={"kl_coef": claims.ADAPTED_COEFFICIENT},
        options=shipped.options(shipped.section("algorithm.kl_ctrl"), varied),
        family=replace(TOKENS, recipes=CONSECUTIVE_RECIPES),
        domain=Domain(empty_rows=False),
        exempt=KEEPS_STATE | {"poison": "`verl/kl/reward` holds the same code to it"},
        description="The adaptive coefficient of the KL penalty in the reward, over many steps",
        reach="caller",
        location=AdaptiveKLController,
        requires={"use_kl_in_reward": True, "kl_ctrl.type": "adaptive"},
    )


def entropy_target(release: Release) -> Target:
    from verl.workers.utils.losses import ppo_loss

    # The shipped coefficient is 0, which switches the term off.
    defaults = shipped.actor() | {"entropy_coeff": shipped.actor()["entropy_coeff"] or 0.01}
    return Target(
        **through_default(release, losses.entropy_loss),
        claims={
            "loss": Claim(partial(claims.entropy_bonus, release), "actor.yaml, on entropy_coeff")
        },
        options=shipped.options(defaults, {**modes(release, defaults), "entropy_coeff": (1.0,)}),
        description="The entropy bonus of the actor's loss",
        location=ppo_loss,
        requires=apart_from(shipped.actor(), defaults),
        covers=["entropy"],
    )


def logits_entropy_target(release: Release) -> Target:
    from verl.trainer.ppo.core_algos import compute_entropy_loss

    defaults = {"loss_agg_mode": shipped.actor()["loss_agg_mode"]}
    return Target(
        run=functions.entropy_of_logits,
        claims={"entropy": claims.logits_entropy_claim(release)},
        options=shipped.options(defaults, modes(release, defaults)),
        family=LOGITS,
        description="The policy's entropy, from its logits",
        location=compute_entropy_loss,
        covers=["entropy"],
    )


def value_target(release: Release) -> Target:
    from verl.trainer.ppo.core_algos import compute_value_loss

    # The critic's settings of aggregation refer to the actor's.
    critic = shipped.section("critic")
    defaults = critic | {name: shipped.actor()[name] for name in modes(release, critic)}
    eras: dict[tuple[int, ...], dict[str, Any]] = {
        (0, 5): {"run": functions.critic_loss},
        (0, 7): through_default(release, losses.critic_loss, critic=True),
    }
    return Target(
        **release.pick(eras),
        claims={"loss": claims.value_claim(release)},
        options=shipped.options(defaults, {**modes(release, defaults), "cliprange_value": (0.1,)}),
        family=CRITIC,
        description="The critic's clipped value loss",
        location=compute_value_loss,
        covers=["value_loss"],
    )


def sft_target(release: Release) -> Target:
    from verl.workers.utils.losses import sft_loss

    return Target(
        **through(engine, engine.supervised_loss),
        claims={"loss": claims.SUPERVISED},
        description="The supervised loss, on packed sequences",
        location=sft_loss,
        covers=["sft_loss"],
    )


def distillation_target(release: Release) -> Target:
    from verl.trainer.distillation.losses import distillation_loss

    own = shipped.section("distillation.distillation_loss")
    defaults = shipped.actor() | own | {claims.DISTILLATION_MODE: own["loss_mode"]}
    varied = {
        claims.DISTILLATION_MODE: claims.DISTILLED,
        "loss_max_clamp": (2.0,),
        **modes(release, defaults),
    }
    return Target(
        **through(engine, engine.teacher_loss),
        claims={
            "loss": Claim(
                partial(claims.distillation, release),
                "DistillationLossConfig's docstring; taken from its code: k3's cap",
            )
        },
        options=shipped.options(defaults, varied),
        description="On-policy distillation by a sampled KL estimate, backpropagated directly",
        location=distillation_loss,
        requires={"distillation.enabled": True},
        covers=[f"distillation/{name}" for name in claims.DISTILLED],
    )

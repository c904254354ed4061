"""The losses of Dreamer and DreamerV3: of the world model, the actor and the critic."""

from functools import partial
from typing import Any

from torchrl import objectives

from rlparity.adapters.torchrl.claims import dreamer as claims
from rlparity.adapters.torchrl.drivers.control import dreamer as drivers
from rlparity.adapters.torchrl.drivers.control.stand_ins import NETWORKS
from rlparity.adapters.torchrl.drivers.options import options_of, trying
from rlparity.api import Option, Release, Target
from rlparity.families.dreams import BINS, DREAMS

PREDICTIONS = "the world model, whose predictions are part of the batch"
IMAGINATION = "the horizon, which is the batch's width, and the policy's noise, which is part of it"
FEW_BINS = f"{BINS} or {BINS - 1} bins in place of 255"

OBSERVATIONS = {"observations": Option("images", ["vectors"])}
NUMBER_OF_BINS = Option(BINS, [BINS - 1])
OF_EVERY_MODEL = {
    "lambda_kl": trying(0.5),
    "lambda_reco": trying(0.5),
    "lambda_reward": trying(0.5),
    "reco_loss": trying("l1", unset="l2"),
    "global_average": trying(True),
}
DISCOUNTS = {"discount_loss": trying(False), "gamma": trying(0.5)}
OF_A_V3_CRITIC = {
    "value_loss": trying("two_hot"),
    "slow_critic_regularization": trying(0.5, invalid=(-1.0,)),
    "reduction": trying("sum", "none", unset="mean"),
}


def _target(name: str, tried: dict[str, Option], ours: dict[str, Option], **rest: Any) -> Target:
    loss = getattr(objectives, name)
    options = options_of(loss, **tried) | ours
    return Target(options=options, family=DREAMS, location=loss, covers=[name], **rest)


def _returns() -> dict[str, Option]:
    defaults = objectives.default_value_kwargs(objectives.ValueEstimators.TDLambda)
    return {name: Option(defaults[name], [0.5]) for name in ("gamma", "lmbda")}


def dreamer_model(_: Release) -> Target:
    tried = {
        "reward_loss": trying("l1", unset="l2"),
        "free_nats": trying(0.5),
        "delayed_clamp": trying(True),
    }
    return _target(
        "DreamerModelLoss",
        OF_EVERY_MODEL | tried,
        OBSERVATIONS,
        run=drivers.run_model,
        claims=claims.MODEL,
        description="Dreamer's world model: the latent KL, the reconstruction and the reward",
        stand_ins=[PREDICTIONS],
    )


def dreamer_actor(_: Release) -> Target:
    return _target(
        "DreamerActorLoss",
        {"discount_loss": trying(False)},
        _returns(),
        run=partial(drivers.run_actor, "DreamerActorLoss"),
        claims=claims.ACTOR,
        description="Dreamer's actor, on trajectories that `DreamerEnv` imagines",
        stand_ins=[NETWORKS, IMAGINATION],
    )


def dreamer_value(_: Release) -> Target:
    return _target(
        "DreamerValueLoss",
        {"value_loss": trying("l1", unset="l2"), **DISCOUNTS},
        {},
        run=partial(drivers.run_value, "DreamerValueLoss"),
        claims=claims.VALUE,
        description="Dreamer's critic",
        stand_ins=[NETWORKS],
    )


def dreamer_v3_model(release: Release) -> Target:
    tried = {
        "kl_mode": trying("separate"),
        "kl_alpha": trying(0.5),
        "free_bits": trying(0.3),
        "unimix": trying(0.1),
        "lambda_dynamic": trying(0.5),
        "lambda_representation": trying(0.5),
        "lambda_continue": trying(0.5),
        "continue_target_scale": trying(0.9, invalid=(1.5,)),
        "reco_symlog": trying(False),
        "reward_two_hot": trying(False),
    }
    return _target(
        "DreamerV3ModelLoss",
        OF_EVERY_MODEL | tried,
        OBSERVATIONS | {"num_reward_bins": NUMBER_OF_BINS},
        run=drivers.run_model_v3,
        claims=claims.MODEL_V3 | (claims.SEPARATE_KL if release.at_least(0, 14) else {}),
        description="DreamerV3's world model: the latent KL, reconstruction, reward and ends",
        stand_ins=[PREDICTIONS, FEW_BINS],
    )


def dreamer_v3_actor(release: Release) -> Target:
    tried = {
        "discount_loss": trying(False),
        "entropy_bonus": trying(0.0, 0.3),
        "use_reinforce": trying(True),
        "return_normalization": trying(False),
        "return_normalization_rate": trying(1.0, invalid=(-0.5,)),
        "return_normalization_min_scale": trying(0.01),
        "continuation_model": trying(True, unset=False),
    }
    return _target(
        "DreamerV3ActorLoss",
        tried,
        _returns(),
        run=partial(drivers.run_actor, "DreamerV3ActorLoss"),
        claims=claims.actor_v3(release),
        description="The first call of DreamerV3's actor, on what `DreamerEnv` imagines",
        stand_ins=[NETWORKS, IMAGINATION],
    )


def dreamer_v3_value(_: Release) -> Target:
    return _target(
        "DreamerV3ValueLoss",
        OF_A_V3_CRITIC | DISCOUNTS,
        {"num_value_bins": NUMBER_OF_BINS},
        run=partial(drivers.run_value, "DreamerV3ValueLoss"),
        claims=claims.VALUE_V3,
        description="DreamerV3's critic, on imagined steps",
        stand_ins=[NETWORKS, FEW_BINS],
    )


def replay_value() -> Target:
    method = objectives.DreamerV3ValueLoss.replay_value_loss
    return _target(
        "DreamerV3ValueLoss",
        OF_A_V3_CRITIC,
        options_of(method, horizon=trying(2.0), lmbda=trying(0.5))
        | {"num_value_bins": NUMBER_OF_BINS},
        run=drivers.run_replay_value,
        claims=claims.REPLAY_VALUE,
        description="DreamerV3's critic, on replayed steps",
        stand_ins=[NETWORKS, FEW_BINS],
    )

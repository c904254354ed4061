"""What the losses of Dreamer and DreamerV3 should equal."""

from functools import partial
from typing import Any

from rlparity.adapters.torchrl.claims.control import AGGREGATIONS, stated
from rlparity.api import Claim, Release, Settings
from rlparity.references import Reference, Scaled, Sum, from_code
from rlparity.references.control import imagination, world_model

MEAN: dict[str, Any] = {"aggregation": "token_mean"}


def _coordinates(settings: Settings) -> Any:
    return "mean" if settings["global_average"] else "sum"


def gaussian_kl(settings: Settings) -> Reference:
    each: Any = "coordinate" if settings["global_average"] else "step"
    kl = world_model.GaussianLatentKL(
        free=settings["free_nats"],
        floors="batch" if settings["delayed_clamp"] else each,
        coordinates=_coordinates(settings),
        **MEAN,
    )
    return Scaled(inner=kl, factor=settings["lambda_kl"])


def reconstruction(in_symlog: bool, settings: Settings) -> Reference:
    error = world_model.Reconstruction(
        distance=settings["reco_loss"],
        in_symlog=settings.get("reco_symlog", in_symlog),
        coordinates=_coordinates(settings),
        **MEAN,
    )
    return Scaled(inner=error, factor=settings["lambda_reco"])


def reward(settings: Settings) -> Reference:
    error: Reference
    if "reward_loss" in settings:
        error = world_model.RewardRegression(distance=settings["reward_loss"], **MEAN)
    elif settings["reward_two_hot"]:
        error = world_model.TwoHotReward(bins=settings["num_reward_bins"], **MEAN)
    else:
        error = world_model.RewardRegression(in_symlog=True, **MEAN)
    return Scaled(inner=error, factor=settings["lambda_reward"])


def _is_separate(settings: Settings) -> bool:
    return settings.get("kl_mode") == "separate"


def balanced_kl(floors: Any, settings: Settings) -> Reference | None:
    if _is_separate(settings):
        return None
    kl = partial(world_model.CategoricalLatentKL, free=settings["free_bits"], floors=floors, **MEAN)
    share, factor = settings["kl_alpha"], settings["lambda_kl"]
    mixed = {"uniform_share": settings.get("unimix", 0.0)}
    return Sum(
        first=Scaled(inner=kl(trains="prior", **mixed), factor=factor * share),
        second=Scaled(inner=kl(trains="posterior", **mixed), factor=factor * (1 - share)),
    )


def separate_kl(trains: Any, weight: str, settings: Settings) -> Reference | None:
    if not _is_separate(settings):
        return None
    kl = world_model.CategoricalLatentKL(
        trains=trains, free=settings["free_bits"], uniform_share=settings["unimix"], **MEAN
    )
    return Scaled(inner=kl, factor=settings["lambda_kl"] * settings[weight])


def continuation(settings: Settings) -> Reference | None:
    loss = world_model.Continuation(scale=settings.get("continue_target_scale", 1.0), **MEAN)
    return (
        Scaled(inner=loss, factor=settings["lambda_continue"])
        if settings["lambda_continue"]
        else None
    )


def _dreaming(settings: Settings) -> dict[str, Any]:
    return {
        "gamma": settings["gamma"],
        "lam": settings["lmbda"],
        "discounted": settings["discount_loss"],
        "may_end": settings.get("continuation_model", False),
    }


def imagined_return(settings: Settings) -> Reference:
    return imagination.ImaginedReturn(**_dreaming(settings), aggregation="seq_mean_token_sum")


def normalised_dream(conventions: dict[str, Any], settings: Settings) -> Reference:
    scale = {}
    if settings.get("return_normalization"):
        scale["rate"] = settings["return_normalization_rate"]
        scale["least_scale"] = settings["return_normalization_min_scale"]
    return imagination.NormalisedDream(
        entropy_weight=settings["entropy_bonus"],
        reinforce=settings["use_reinforce"],
        **_dreaming(settings),
        **scale,
        **conventions,
    )


def _gamma(settings: Settings) -> float:
    return float(settings["gamma"]) if settings["discount_loss"] else 1.0


def critic(settings: Settings) -> Reference:
    return imagination.DreamCritic(
        gamma=_gamma(settings), distance=settings["value_loss"], aggregation="seq_mean_token_sum"
    )


def _critic_v3(settings: Settings) -> dict[str, Any]:
    return {
        "in_symlog": True,
        "bins": settings["num_value_bins"] if settings["value_loss"] == "two_hot" else None,
        "slow": settings.get("slow_critic_regularization", 0.0),
        "aggregation": AGGREGATIONS[settings.get("reduction")],
    }


def critic_v3(settings: Settings) -> Reference:
    return imagination.DreamCritic(gamma=_gamma(settings), **_critic_v3(settings))


def replay_critic(settings: Settings) -> Reference:
    returns = {"gamma": 1 - 1 / settings["horizon"], "lam": settings["lmbda"]}
    return imagination.ReplayCritic(**returns, **_critic_v3(settings))


MODEL = stated(
    "DreamerModelLoss docstring",
    loss_model_kl=gaussian_kl,
    loss_model_reco=partial(reconstruction, False),
    loss_model_reward=reward,
)
ACTOR = stated("DreamerActorLoss docstring: arXiv 1912.01603", loss_actor=imagined_return)
VALUE = stated("DreamerValueLoss docstring: arXiv 1912.01603", loss_value=critic)
_V3 = "DreamerV3ModelLoss docstring: arXiv 2301.04104"
MODEL_V3 = stated(_V3, loss_model_reco=partial(reconstruction, True), loss_model_reward=reward) | {
    "loss_model_kl": Claim(
        partial(balanced_kl, "variable"),
        "categorical_kl_balanced docstring",
        paper=partial(balanced_kl, "step"),
        convention="Holds each categorical's KL above the free nats and takes their mean, "
        "where DreamerV3 holds their sum above them.",
    ),
    "loss_model_continue": Claim(continuation, _V3),
}
SEPARATE_KL = {
    "loss_model_dynamic": Claim(partial(separate_kl, "prior", "lambda_dynamic"), _V3),
    "loss_model_representation": Claim(
        partial(separate_kl, "posterior", "lambda_representation"), _V3
    ),
}
VALUE_V3 = stated("DreamerV3ValueLoss docstring: arXiv 2301.04104", loss_value=critic_v3)
REPLAY_VALUE = stated("replay_value_loss docstring", loss_replay_value=replay_critic)


def actor_v3(release: Release) -> dict[str, Claim]:
    basis = "DreamerV3ActorLoss docstring"
    if release.at_least(0, 14):
        return stated(basis, loss_actor=partial(normalised_dream, MEAN))
    conventions = {"aggregation": "seq_mean_token_sum", "entropy": from_code("sampled")}
    basis += "; taken from its code: the entropy's estimate"
    return stated(basis, loss_actor=partial(normalised_dream, conventions))

"""Targets for the other terms of training: KL, entropy, value, supervised and distillation."""

from dataclasses import replace
from functools import partial
from typing import Any

from rlparity.adapters.verl import engine, functions, shipped, trainer
from rlparity.adapters.verl.aggregation import aggregated, modes
from rlparity.adapters.verl.policy import through_engine
from rlparity.adapters.verl.policy_claims import MEAN
from rlparity.api import Claim, Release, Settings, Target
from rlparity.families import CRITIC, LOGITS
from rlparity.references import KL, BehaviourCloning, Entropy, Reference, Scaled, ValueLoss
from rlparity.references.advantages.kl_in_reward import KLPenalisedReward
from rlparity.references.core.reference import from_code
from rlparity.references.regularisers.entropy import SoftmaxEntropy

K3: dict[str, Any] = {"estimator": "k3", "cap": from_code(10.0)}
ESTIMATORS: dict[str, dict[str, Any]] = {
    "kl": {"estimator": "k1"},
    "k1": {"estimator": "k1"},
    "abs": {"estimator": "abs"},
    "mse": {"estimator": "k2"},
    "k2": {"estimator": "k2"},
    "low_var_kl": K3,
    "k3": K3,
}
KL_TYPES: dict[tuple[int, ...], tuple[str, ...]] = {
    (0, 5): tuple(ESTIMATORS),
    (0, 6): (*ESTIMATORS, "k1+", "abs+", "k2+", "k3+"),
}
# The actor has a loss_mode too, so this one keeps the name of its block.
DISTILLATION_MODE = "distillation_loss.loss_mode"
DISTILLED = ("kl", "abs", "mse", "k2", "low_var_kl", "k3")
KL_BASIS = "docs/algo/grpo.md, on kl_loss_type; taken from its code: k3's cap"
CAPPED = "k3 is capped at 10, and a token beyond the cap has no gradient."


def _kl(name: str, **conventions: Any) -> KL:
    gradient: dict[str, Any] = {"gradient_of": "k2"} if name.endswith("+") else {}
    return KL(**ESTIMATORS[name.removesuffix("+")] | gradient | conventions, **MEAN)


def _kl_loss(release: Release, settings: Settings, **conventions: Any) -> Reference | None:
    loss = aggregated(release, settings, _kl(settings["kl_loss_type"], **conventions))
    if loss is None or "kl_loss_coef" not in settings:
        return loss
    return Scaled(inner=loss, factor=settings["kl_loss_coef"])


def _kl_target(release: Release, varied: shipped.Varied, **driver: Any) -> Target:
    from verl.trainer.ppo.core_algos import kl_penalty

    defaults = shipped.actor()
    types = {"kl_loss_type": shipped.for_release(release, KL_TYPES)}
    claim = Claim(
        lambda s: _kl_loss(release, s),
        basis=KL_BASIS,
        paper=lambda s: _kl_loss(release, s, cap=None),
        convention=CAPPED,
    )
    return Target(
        **driver,
        claims={"loss": claim},
        options=shipped.options(defaults, {**types, **modes(release, defaults), **varied}),
        location=kl_penalty,
        covers=["kl_loss"],
        topic="KL",
    )


def kl_loss_target(release: Release) -> Target:
    return _kl_target(
        release,
        {"kl_loss_coef": (0.5,)},
        **through_engine(engine.kl_loss),
        description="The KL term of the actor's loss, under use_kl_loss",
    )


def kl_estimate_target(release: Release) -> Target:
    description = "The aggregated KL estimate, before its coefficient"
    return _kl_target(release, {}, run=functions.kl_estimate, description=description)


def _penalised(settings: Settings, **conventions: Any) -> Reference:
    estimator = ESTIMATORS[settings["kl_penalty"].removesuffix("+")]
    return KLPenalisedReward(beta=settings["kl_coef"], **estimator | conventions)


def kl_reward_target(release: Release) -> Target:
    from verl.trainer.ppo.ray_trainer import apply_kl_penalty

    defaults = shipped.section("algorithm") | shipped.section("algorithm.kl_ctrl")
    varied = {"kl_penalty": ("abs", "mse", "low_var_kl"), "kl_coef": (0.5,)}
    claim = Claim(
        _penalised,
        basis="docs/algo/ppo.md, on use_kl_in_reward; taken from its code: k3's cap",
        paper=partial(_penalised, cap=None),
        convention="k3 is capped at 10.",
    )
    return Target(
        run=trainer.penalised_rewards,
        claims={"rewards": claim},
        options=shipped.options(defaults, varied),
        description="The KL penalty in the reward, under use_kl_in_reward",
        reach="caller",
        location=apply_kl_penalty,
        covers=["kl_in_reward"],
    )


def entropy_target(release: Release) -> Target:
    from verl.workers.utils.losses import ppo_loss

    def bonus(settings: Settings) -> Reference | None:
        entropy = aggregated(release, settings, Entropy(**MEAN))
        return entropy and Scaled(inner=entropy, factor=-settings["entropy_coeff"])

    # The shipped coefficient is 0, which switches the term off.
    defaults = shipped.actor() | {"entropy_coeff": shipped.actor()["entropy_coeff"] or 0.01}
    return Target(
        **through_engine(engine.entropy_loss),
        claims={"loss": Claim(bonus, basis="actor.yaml, on entropy_coeff")},
        options=shipped.options(defaults, {**modes(release, defaults), "entropy_coeff": (1.0,)}),
        description="The entropy bonus of the actor's loss",
        location=ppo_loss,
        covers=["entropy"],
    )


def logits_entropy_target(release: Release) -> Target:
    from verl.trainer.ppo.core_algos import compute_entropy_loss

    defaults = {"loss_agg_mode": shipped.actor()["loss_agg_mode"]}
    claim = Claim(lambda s: aggregated(release, s, SoftmaxEntropy(**MEAN)), basis="its docstring")
    return Target(
        run=functions.entropy_of_logits,
        claims={"entropy": claim},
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
        (0, 7): through_engine(engine.critic_loss),
    }
    claim = Claim(
        lambda s: aggregated(release, s, ValueLoss(clip=s["cliprange_value"], **MEAN)),
        basis="its docstring names TRL's clipped value loss",
    )
    return Target(
        **shipped.for_release(release, eras),
        claims={"loss": claim},
        options=shipped.options(defaults, {**modes(release, defaults), "cliprange_value": (0.1,)}),
        family=CRITIC,
        description="The critic's clipped value loss",
        location=compute_value_loss,
        covers=["value_loss"],
    )


def sft_target(release: Release) -> Target:
    from verl.workers.utils.losses import sft_loss

    basis = "its comment: averaged over all tokens of the batch, across ranks"
    return Target(
        **through_engine(engine.supervised_loss),
        claims={"loss": Claim(BehaviourCloning(**MEAN), basis=basis)},
        description="The supervised loss, on packed sequences",
        location=sft_loss,
        covers=["sft_loss"],
    )


def distillation_target(release: Release) -> Target:
    from verl.trainer.distillation.losses import distillation_loss

    def loss(settings: Settings) -> Reference | None:
        estimate = _kl(settings[DISTILLATION_MODE])
        caps = [cap for cap in (estimate.cap, settings["loss_max_clamp"]) if cap is not None]
        return aggregated(release, settings, replace(estimate, cap=min(caps, default=None)))

    own = shipped.section("distillation.distillation_loss")
    defaults = shipped.actor() | own | {DISTILLATION_MODE: own["loss_mode"]}
    varied = {DISTILLATION_MODE: DISTILLED, "loss_max_clamp": (2.0,), **modes(release, defaults)}
    return Target(
        **through_engine(engine.teacher_loss),
        claims={
            "loss": Claim(
                loss, basis="DistillationLossConfig's docstring; taken from its code: k3's cap"
            )
        },
        options=shipped.options(defaults, varied),
        description="On-policy distillation by a sampled KL estimate, backpropagated directly",
        location=distillation_loss,
        covers=[f"distillation/{name}" for name in DISTILLED],
    )

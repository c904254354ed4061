"""What the KL, entropy, value, supervised and distillation terms should equal."""

from dataclasses import replace
from functools import partial
from typing import Any

from rlparity.adapters.verl.claims.aggregation import aggregated
from rlparity.adapters.verl.claims.policy import MEAN
from rlparity.api import Claim, Release, Settings
from rlparity.references import (
    KL,
    BehaviourCloning,
    Entropy,
    Reference,
    Scaled,
    ValueLoss,
    from_code,
)
from rlparity.references.advantages.kl_in_reward import KLPenalisedReward
from rlparity.references.regularisers.controllers import ProportionalKL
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
# The actor has a loss_mode too, so this one keeps the name of its block.
DISTILLED = ("kl", "abs", "mse", "k2", "low_var_kl", "k3")
DISTILLATION_MODE = "distillation_loss.loss_mode"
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


def kl_claim(release: Release) -> Claim:
    return Claim(
        lambda s: _kl_loss(release, s),
        KL_BASIS,
        paper=lambda s: _kl_loss(release, s, cap=None),
        convention=CAPPED,
    )


def _penalised(settings: Settings, **conventions: Any) -> Reference:
    estimator = ESTIMATORS[settings["kl_penalty"].removesuffix("+")]
    return KLPenalisedReward(beta=settings["kl_coef"], **estimator | conventions)


KL_IN_REWARD = Claim(
    _penalised,
    "docs/algo/ppo.md, on use_kl_in_reward; taken from its code: k3's cap",
    paper=partial(_penalised, cap=None),
    convention="k3 is capped at 10.",
)


def entropy_bonus(release: Release, settings: Settings) -> Reference | None:
    entropy = aggregated(release, settings, Entropy(**MEAN))
    return entropy and Scaled(inner=entropy, factor=-settings["entropy_coeff"])


def logits_entropy_claim(release: Release) -> Claim:
    return Claim(lambda s: aggregated(release, s, SoftmaxEntropy(**MEAN)), "its docstring")


def value_claim(release: Release) -> Claim:
    return Claim(
        lambda s: aggregated(release, s, ValueLoss(clip=s["cliprange_value"], **MEAN)),
        "its docstring names TRL's clipped value loss",
    )


SUPERVISED = Claim(
    BehaviourCloning(**MEAN), "its comment: averaged over all tokens of the batch, across ranks"
)


def distillation(release: Release, settings: Settings) -> Reference | None:
    estimate = capped_estimate(settings[DISTILLATION_MODE], settings["loss_max_clamp"])
    return aggregated(release, settings, estimate)


def capped_estimate(name: str, cap: float | None) -> KL:
    estimate = _kl(name)
    caps = [each for each in (estimate.cap, cap) if each is not None]
    return replace(estimate, cap=min(caps, default=None))


ADAPTED_COEFFICIENT = Claim(
    lambda s: ProportionalKL(beta=s["kl_coef"], target=s["target_kl"], horizon=s["horizon"]),
    "the paper that AdaptiveKLController names; taken from its code: the gain, rows / horizon",
)

"""Targets for rollout correction: importance weights, rejection, and the losses that use them."""

from functools import partial
from typing import Any

from rlparity.adapters.verl import engine, functions, shipped, trainer
from rlparity.adapters.verl.aggregation import aggregated, modes
from rlparity.adapters.verl.policy import function_of, reference_of, through_engine
from rlparity.adapters.verl.policy_claims import DUAL_CLIPS, MEAN, POLICY_LOSSES, dual_clip_ppo
from rlparity.api import Claim, Option, Release, Settings, Target
from rlparity.families import ROLLOUT_LOGP, TOKENS
from rlparity.references import Reference, Reinforce
from rlparity.references.core.combinators import Reweighted
from rlparity.references.core.reference import from_code
from rlparity.references.corrections.importance import ImportanceWeight
from rlparity.references.corrections.rejection import DivergenceRejection, RatioRejection

WITH_ROLLOUT = TOKENS.having(ROLLOUT_LOGP)
BASIS = "docs/algo/rollout_corr_math.md"
LOG_BOUND = from_code(20.0)
TAKEN = "taken from its code: the bound on log ρ, and the least mean that it normalises by"
LEVELS: dict[str, Any] = {
    "token": "token",
    "sequence": "row_sum",
    "seq_sum": "row_sum",
    "geometric": "row_mean",
    "seq_mean": "row_mean",
    "seq_max": "row_max",
}
THRESHOLDS: dict[tuple[int, ...], tuple[Any, ...]] = {(0, 6): (5.0,), (0, 8): (5.0, "0.6_1.4")}
RATIO_REJECTION: dict[tuple[int, ...], shipped.Varied] = {
    (0, 6): {
        "rollout_rs": ("token", "sequence", "geometric"),
        "rollout_rs_threshold": (2.0, 1.2),
        "rollout_rs_threshold_lower": (None, 0.6),
    },
    (0, 7, 1): {
        "rollout_rs": ("token_k1", "seq_sum_k1", "seq_mean_k1"),
        "rollout_rs_threshold": (2.0, 1.2, "0.6_1.4"),
    },
}
DIVERGENCE_REJECTION: shipped.Varied = {
    "rollout_rs": [
        f"{level}_{k}"
        for level in ("token", "seq_sum", "seq_mean", "seq_max")
        for k in ("k2", "k3")
    ],
    "rollout_rs_threshold": (0.1, 0.4),
}


def _options(varied: shipped.Varied, *switches: str) -> dict[str, Any]:
    """Correction is off in the shipped config, so each switch starts at its first value."""
    defaults = shipped.actor() | shipped.section("algorithm.rollout_correction")
    first = {name: defaults[name] or varied[name][0] for name in switches}
    return shipped.options(defaults | first, varied)


def _bounds(threshold: float | str) -> dict[str, Any]:
    """A number is an upper bound, and "lower_upper" gives both."""
    low, _, high = str(threshold).rpartition("_")
    return {"low": float(low) if low else None, "high": float(high)}


def _weights(settings: Settings, **conventions: Any) -> ImportanceWeight:
    normalised: dict[str, Any] = {"normalised": True, "least_mean": from_code(1e-8)}
    return ImportanceWeight(
        level=LEVELS[settings["rollout_is"]],
        **_bounds(settings["rollout_is_threshold"]),
        **(normalised if settings.get("rollout_is_batch_normalize") else {}) | conventions,
        log_bound=LOG_BOUND,
    )


def _weight_settings(release: Release) -> shipped.Varied:
    return {
        "rollout_is": ("token", "sequence"),
        "rollout_is_threshold": shipped.for_release(release, THRESHOLDS),
        "rollout_is_batch_normalize": (True,),
    }


def weights_target(release: Release) -> Target:
    from verl.trainer.ppo.rollout_corr_helper import compute_rollout_correction_weights

    return Target(
        run=trainer.importance_weights,
        claims={"weights": Claim(_weights, basis=f"{BASIS}; {TAKEN}")},
        options=_options(_weight_settings(release), "rollout_is"),
        family=WITH_ROLLOUT,
        description="Importance weights between the rollout engine and the trainer",
        reach="caller",
        location=compute_rollout_correction_weights,
        covers=["rollout_correction"],
    )


def mismatch_weights_target(release: Release) -> Target:
    from verl.trainer.ppo.mismatch_helper import compute_rollout_importance_weights

    def weights(settings: Settings) -> Reference:
        high = settings["rollout_is_threshold"]
        low = 1 / high if settings["rollout_is_mode"] == "mask" else None
        level = LEVELS[settings["rollout_is_level"]]
        return ImportanceWeight(level=level, low=low, high=high, log_bound=LOG_BOUND)

    varied: shipped.Varied = {
        "rollout_is_level": ("sequence", "geometric"),
        "rollout_is_mode": ("mask",),
        "rollout_is_threshold": (5.0,),
    }
    return Target(
        run=functions.mismatch_weights,
        claims={
            "weights": Claim(
                weights, basis="its docstring; taken from its code: the bound on log ρ"
            )
        },
        options=shipped.options(
            shipped.section("algorithm") | {"rollout_is_threshold": 2.0}, varied
        ),
        family=WITH_ROLLOUT,
        description="Importance weights between the rollout engine and the trainer, with no veto",
        location=compute_rollout_importance_weights,
        covers=["rollout_correction"],
    )


def _ratio_rejection(settings: Settings) -> Reference:
    bounds = _bounds(settings["rollout_rs_threshold"])
    bounds["low"] = settings.get("rollout_rs_threshold_lower", bounds["low"])
    return RatioRejection(level=LEVELS[settings["rollout_rs"].removesuffix("_k1")], **bounds)


def _divergence_rejection(settings: Settings) -> Reference:
    level, _, estimator = settings["rollout_rs"].rpartition("_")
    high = float(settings["rollout_rs_threshold"])
    return DivergenceRejection(estimator=estimator, level=LEVELS[level], high=high)


def _rejection_target(formula: Any, varied: shipped.Varied, description: str) -> Target:
    from verl.trainer.ppo.rollout_corr_helper import compute_rollout_rejection_mask

    return Target(
        run=trainer.kept_tokens,
        claims={"kept": Claim(formula, basis=f"{BASIS}, on the acceptance set")},
        options=_options(varied, "rollout_rs", "rollout_rs_threshold"),
        family=WITH_ROLLOUT,
        description=description,
        reach="caller",
        location=compute_rollout_rejection_mask,
        covers=["rollout_correction"],
    )


def ratio_rejection_target(release: Release) -> Target:
    varied = shipped.for_release(release, RATIO_REJECTION)
    return _rejection_target(_ratio_rejection, varied, "Rejection by bounds on the ratio")


def divergence_rejection_target(release: Release) -> Target:
    description = "Rejection by a bound on an estimate of the KL divergence"
    return _rejection_target(_divergence_rejection, DIVERGENCE_REJECTION, description)


def corrected_policy_target(release: Release) -> Target:
    from verl.trainer.ppo.core_algos import POLICY_LOSS_REGISTRY
    from verl.workers.utils.losses import ppo_loss

    def reweighted(settings: Settings) -> Reference | None:
        if settings["loss_mode"] not in names or settings["rollout_is"] is None:
            return None
        return reference_of(
            release,
            POLICY_LOSSES[settings["loss_mode"]],
            shipped.actor() | dict(settings),
            lambda loss: Reweighted(loss=loss, weight=_weights(settings)),
        )

    by_token = ("vanilla", "gspo", "cispo", "sapo", "gpg", "dppo_tv", "dppo_kl", "dro", "kl_cov")
    names = [name for name in by_token if name in POLICY_LOSS_REGISTRY]
    varied = {"loss_mode": names, "rollout_is": ("token", "sequence"), "rollout_is_threshold": ()}
    required = {key: Option(x) for name in names for key, x in POLICY_LOSSES[name].required.items()}
    return Target(
        run=trainer.corrected_policy_loss,
        claims={"loss": Claim(reweighted, basis=f"{BASIS}, on decoupled PPO; {TAKEN}")},
        options=_options(varied, "rollout_is") | required,
        family=WITH_ROLLOUT,
        description="Policy losses under the trainer's importance weights",
        reach="caller",
        location=ppo_loss,
        stand_ins=engine.STAND_INS[:2],
        covers=["rollout_correction"],
    )


def bypass_target(release: Release, name: str) -> Target:
    """The loss that corrects in the actor: `rollout_correction` in 0.6.1, then `bypass_mode`."""

    def loss(settings: Settings) -> Reference | None:
        if settings["rollout_rs"] is not None:
            return None
        if settings.get("loss_type") == "ppo_clip":
            return aggregated(release, settings, dual_clip_ppo(settings))
        if settings["rollout_is"] is None:
            return aggregated(release, settings, Reinforce(**MEAN))
        weight = _weights(settings, between="new_and_old")
        return aggregated(
            release, settings, Reinforce(**MEAN), lambda loss: Reweighted(loss=loss, weight=weight)
        )

    eras: dict[tuple[int, ...], tuple[dict[str, Any], shipped.Varied]] = {
        (0, 6): ({"run": partial(functions.bypass_loss, name)}, {}),
        (0, 7): (
            through_engine(partial(engine.bypass_loss, name)),
            {"loss_type": ("reinforce",), **dict.fromkeys(DUAL_CLIPS, ())},
        ),
    }
    driver, of_era = shipped.for_release(release, eras)
    varied = {
        **of_era,
        **modes(release, shipped.actor()),
        **_weight_settings(release),
        "rollout_rs": shipped.for_release(release, RATIO_REJECTION)["rollout_rs"][-1:],
        "rollout_rs_threshold": (1.2,),
    }
    return Target(
        **driver,
        claims={"loss": Claim(loss, basis=f"its docstring; {TAKEN}")},
        options=_options(varied, "rollout_rs_threshold"),
        description="PPO or weighted REINFORCE, with the rollout's log-probs as the old ones",
        location=function_of(name),
        covers=[f"policy/{name}"],
    )

"""Targets for rollout correction: importance weights, rejection, and the losses that use them."""

from functools import partial
from typing import Any

from rlparity.adapters.verl.claims import correction as claims
from rlparity.adapters.verl.claims.aggregation import modes
from rlparity.adapters.verl.claims.policy import DUAL_CLIPS, POLICY_LOSSES
from rlparity.adapters.verl.drivers import functions, losses, shipped, trainer
from rlparity.adapters.verl.targets.policy import function_of, through_default
from rlparity.api import Claim, Option, Release, Target
from rlparity.families import ROLLOUT_LOGP, TOKENS

_correction = partial(Target, family=TOKENS.having(ROLLOUT_LOGP), covers=["rollout_correction"])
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


def _defaults() -> dict[str, Any]:
    return shipped.actor() | shipped.section("algorithm.rollout_correction")


def _switched_on(varied: shipped.Varied, *switches: str) -> dict[str, Any]:
    """Correction is off in the shipped config, so each switch starts at its first value."""
    return {name: varied[name][0] for name in switches if not _defaults()[name]}


def _options(varied: shipped.Varied, *switches: str) -> dict[str, Any]:
    return shipped.options(_defaults() | _switched_on(varied, *switches), varied)


def _weight_settings(release: Release) -> shipped.Varied:
    return {
        "rollout_is": ("token", "sequence"),
        "rollout_is_threshold": release.pick(THRESHOLDS),
        "rollout_is_batch_normalize": (True,),
    }


def weights_target(release: Release) -> Target:
    from verl.trainer.ppo.rollout_corr_helper import compute_rollout_correction_weights

    return _correction(
        run=trainer.importance_weights,
        claims={
            "weights": Claim(claims.importance_weights, f"{claims.BASIS}; {claims.TAKEN}"),
            **claims.LOGGED,
        },
        options=_options(_weight_settings(release), "rollout_is"),
        requires=_switched_on(_weight_settings(release), "rollout_is"),
        description="Importance weights between the rollout engine and the trainer",
        reach="caller",
        location=compute_rollout_correction_weights,
    )


def mismatch_weights_target(release: Release) -> Target:
    from verl.trainer.ppo.mismatch_helper import compute_rollout_importance_weights

    varied: shipped.Varied = {
        "rollout_is_level": ("sequence", "geometric"),
        "rollout_is_mode": ("mask",),
        "rollout_is_threshold": (5.0,),
    }
    return _correction(
        run=functions.mismatch_weights,
        claims={
            "weights": Claim(
                claims.mismatch_weights,
                "its docstring; taken from its code: the bound on log ρ",
            )
        },
        options=shipped.options(
            shipped.section("algorithm") | {"rollout_is_threshold": 2.0}, varied
        ),
        description="Importance weights between the rollout engine and the trainer, with no veto",
        location=compute_rollout_importance_weights,
        requires={"rollout_is_threshold": 2.0},
    )


def _rejection_target(formula: Any, varied: shipped.Varied, description: str) -> Target:
    from verl.trainer.ppo.rollout_corr_helper import compute_rollout_rejection_mask

    return _correction(
        run=trainer.kept_tokens,
        claims={"kept": Claim(formula, f"{claims.BASIS}, on the acceptance set")},
        options=_options(varied, "rollout_rs", "rollout_rs_threshold"),
        requires=_switched_on(varied, "rollout_rs", "rollout_rs_threshold"),
        description=description,
        reach="caller",
        location=compute_rollout_rejection_mask,
    )


def ratio_rejection_target(release: Release) -> Target:
    varied = release.pick(RATIO_REJECTION)
    return _rejection_target(claims.ratio_rejection, varied, "Rejection by bounds on the ratio")


def divergence_rejection_target(release: Release) -> Target:
    description = "Rejection by a bound on an estimate of the KL divergence"
    return _rejection_target(claims.divergence_rejection, DIVERGENCE_REJECTION, description)


def corrected_policy_target(release: Release) -> Target:
    from verl.trainer.ppo.core_algos import POLICY_LOSS_REGISTRY
    from verl.workers.utils.losses import ppo_loss

    names = [name for name in claims.REWEIGHTED if name in POLICY_LOSS_REGISTRY]
    varied = {"loss_mode": names, "rollout_is": ("token", "sequence"), "rollout_is_threshold": ()}
    required = {key: Option(x) for name in names for key, x in POLICY_LOSSES[name].required.items()}
    return _correction(
        run=partial(trainer.corrected_policy_loss, losses.workers_of(release).update_actor),
        claims={
            "loss": Claim(
                partial(claims.reweighted, release, names),
                f"{claims.BASIS}, on decoupled PPO; {claims.TAKEN}",
            )
        },
        options=_options(varied, "rollout_is") | required,
        requires=_switched_on(varied, "rollout_is"),
        description="Policy losses under the trainer's importance weights",
        reach="caller",
        location=ppo_loss,
        stand_ins=losses.workers_of(release).STAND_INS[:2],
    )


def bypass_target(release: Release, name: str) -> Target:
    """The loss that corrects in the actor: `rollout_correction` in 0.6.1, then `bypass_mode`."""

    eras: dict[tuple[int, ...], tuple[dict[str, Any], shipped.Varied]] = {
        (0, 6): ({"run": partial(functions.bypass_loss, name)}, {}),
        (0, 7): (
            through_default(release, partial(losses.bypass_loss, name)),
            {"loss_type": ("reinforce",), **dict.fromkeys(DUAL_CLIPS, ())},
        ),
    }
    driver, of_era = release.pick(eras)
    varied = {
        **of_era,
        **modes(release, shipped.actor()),
        **_weight_settings(release),
        "rollout_rs": release.pick(RATIO_REJECTION)["rollout_rs"][-1:],
        "rollout_rs_threshold": (1.2,),
    }
    return Target(
        **driver,
        claims={
            "loss": Claim(partial(claims.bypass_loss, release), f"its docstring; {claims.TAKEN}")
        },
        options=_options(varied, "rollout_rs_threshold"),
        description="PPO or weighted REINFORCE, with the rollout's log-probs as the old ones",
        location=function_of(name),
        requires={"loss_mode": name},
        covers=[f"policy/{name}"],
    )

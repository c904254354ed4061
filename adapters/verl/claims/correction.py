"""What the weights, masks and losses of rollout correction should equal."""

from typing import Any

from rlparity.adapters.declaring import logged
from rlparity.adapters.verl.claims.aggregation import aggregated
from rlparity.adapters.verl.claims.policy import MEAN, POLICY_LOSSES, dual_clip_ppo, reference_of
from rlparity.adapters.verl.drivers import shipped
from rlparity.api import Release, Settings
from rlparity.references import Reference, Reinforce, from_code
from rlparity.references.core.combinators import Reweighted
from rlparity.references.corrections.importance import ImportanceWeight
from rlparity.references.corrections.rejection import DivergenceRejection, RatioRejection
from rlparity.references.logged.mismatch import EngineGap, Perplexity

BASIS = "docs/algo/rollout_corr_math.md"
BYPASS_LOSSES = ("bypass_mode", "rollout_correction")
REWEIGHTED = ("vanilla", "gspo", "cispo", "sapo", "gpg", "dppo_tv", "dppo_kl", "dro", "kl_cov")
"""The losses that multiply each token's term by its importance weight."""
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


LOGGED = {
    f"rollout_corr/{name}": logged(each, "the docstring of compute_offpolicy_metrics")
    for name, each in {
        "kl": EngineGap(estimator="k1", **MEAN),
        "k3_kl": EngineGap(estimator="k3", **MEAN),
        "chi2_token": EngineGap(estimator="chi2", **MEAN),
        "training_ppl": Perplexity(of="old_logp"),
        "training_log_ppl": Perplexity(of="old_logp", log=True),
        "rollout_ppl": Perplexity(of="rollout_logp"),
        "rollout_log_ppl": Perplexity(of="rollout_logp", log=True),
        "ppl_ratio": Perplexity(of="their ratio"),
        "log_ppl_diff": Perplexity(of="their ratio", log=True),
    }.items()
}


def _bounds(threshold: float | str) -> dict[str, Any]:
    """A number is an upper bound, and "lower_upper" gives both."""
    low, _, high = str(threshold).rpartition("_")
    return {"low": float(low) if low else None, "high": float(high)}


def importance_weights(settings: Settings, **conventions: Any) -> ImportanceWeight:
    normalised: dict[str, Any] = {"normalised": True, "least_mean": from_code(1e-8)}
    return ImportanceWeight(
        level=LEVELS[settings["rollout_is"]],
        **_bounds(settings["rollout_is_threshold"]),
        **(normalised if settings.get("rollout_is_batch_normalize") else {}) | conventions,
        log_bound=LOG_BOUND,
    )


def mismatch_weights(settings: Settings) -> Reference:
    high = settings["rollout_is_threshold"]
    low = 1 / high if settings["rollout_is_mode"] == "mask" else None
    level = LEVELS[settings["rollout_is_level"]]
    return ImportanceWeight(level=level, low=low, high=high, log_bound=LOG_BOUND)


def ratio_rejection(settings: Settings) -> Reference:
    bounds = _bounds(settings["rollout_rs_threshold"])
    bounds["low"] = settings.get("rollout_rs_threshold_lower", bounds["low"])
    return RatioRejection(level=LEVELS[settings["rollout_rs"].removesuffix("_k1")], **bounds)


def divergence_rejection(settings: Settings) -> Reference:
    level, _, estimator = settings["rollout_rs"].rpartition("_")
    high = float(settings["rollout_rs_threshold"])
    return DivergenceRejection(estimator=estimator, level=LEVELS[level], high=high)


def reweighted(release: Release, names: list[str], settings: Settings) -> Reference | None:
    if settings["loss_mode"] not in names or settings["rollout_is"] is None:
        return None
    return reference_of(
        release,
        POLICY_LOSSES[settings["loss_mode"]],
        shipped.actor() | dict(settings),
        lambda loss: Reweighted(loss=loss, weight=importance_weights(settings)),
    )


def bypass_loss(release: Release, settings: Settings) -> Reference | None:
    if settings["rollout_rs"] is not None:
        return None
    if settings.get("loss_type") == "ppo_clip":
        return aggregated(release, settings, dual_clip_ppo(settings))
    if settings["rollout_is"] is None:
        return aggregated(release, settings, Reinforce(**MEAN))
    weight = importance_weights(settings, between="new_and_old")
    return aggregated(
        release, settings, Reinforce(**MEAN), lambda loss: Reweighted(loss=loss, weight=weight)
    )

"""What GRPOConfig's and RLOOConfig's docs say that each setting computes."""

from collections.abc import Callable
from typing import Any

from rlparity.api import Settings
from rlparity.references import CISPO, GSPO, KL, PPO, SAPO, Reference, Scaled, Sum, TokenLoss
from rlparity.references.core.combinators import Clipped, Reweighted
from rlparity.references.corrections.importance import ImportanceWeight
from rlparity.references.policy.product_ratio import VESPO, SequencePPO
from rlparity.references.policy.sequence import SequenceRatio
from rlparity.references.regularisers.kl import RatioWeightedK3

AGGREGATIONS = {
    "grpo": "seq_mean_token_mean",
    "sapo": "seq_mean_token_mean",
    "dr_grpo": "seq_mean_token_sum",
    "luspo": "seq_mean_token_sum",
    "bnpo": "token_mean",
    "dapo": "token_mean",
    "cispo": "token_mean",
    "vespo": "token_mean",
}


def aggregated(settings: Settings) -> dict[str, Any]:
    aggregation = AGGREGATIONS[settings["loss_type"]]
    counts = {"empty_rows": "count"} if settings["loss_type"] == "dr_grpo" else {}
    return {"aggregation": aggregation, **counts}


def clips(settings: Settings) -> dict[str, Any]:
    low, high = settings["epsilon"], settings.get("epsilon_high")
    return {"clip_low": low, "clip_high": low if high is None else high}


def clipped(settings: Settings) -> TokenLoss:
    return PPO(**clips(settings), dual_clip=settings.get("delta"), **aggregated(settings))


def cispo(settings: Settings) -> TokenLoss:
    """`epsilon_high` is the cap itself. Left unset, the paper's 1 + ε is all that is documented."""
    cap = settings["epsilon_high"]
    return CISPO(clip_high=settings["epsilon"] if cap is None else cap - 1, **aggregated(settings))


def sapo(settings: Settings) -> TokenLoss:
    positive, negative = settings["sapo_temperature_pos"], settings["sapo_temperature_neg"]
    return SAPO(tau_positive=positive, tau_negative=negative, **aggregated(settings))


def vespo(settings: Settings) -> TokenLoss:
    return VESPO(
        k_positive=settings["vespo_k_pos"],
        lambda_positive=settings["vespo_lambda_pos"],
        k_negative=settings["vespo_k_neg"],
        lambda_negative=settings["vespo_lambda_neg"],
        least_ratio=1e-8,  # get_gamma_weights says that the original implementation has it
        **aggregated(settings),
    )


SURROGATES: dict[str, Callable[[Settings], TokenLoss]] = {
    "cispo": cispo,
    "sapo": sapo,
    "vespo": vespo,
}


def policy_term(settings: Settings) -> Reference:
    loss = SURROGATES.get(settings["loss_type"], clipped)(settings)
    if settings.get("importance_sampling_level") != "sequence":
        return loss
    if isinstance(loss, PPO) and loss.dual_clip is None:
        return GSPO(**clips(settings), **aggregated(settings))
    return SequenceRatio(inner=loss)


def kl_term(settings: Settings) -> Reference:
    if settings["use_bias_correction_kl"]:
        return RatioWeightedK3(**aggregated(settings))
    return KL(estimator="k3", **aggregated(settings))


def grpo_loss(settings: Settings) -> Reference:
    loss = policy_term(settings)
    if beta := settings.get("beta"):
        loss = Sum(first=loss, second=Scaled(inner=kl_term(settings), factor=beta))
    if settings["loss_type"] == "dr_grpo":
        return Scaled(inner=loss, factor=1 / settings["max_completion_length"])
    return loss


def vllm_corrected(settings: Settings) -> Reference:
    unit, treatment = settings["vllm_importance_sampling_mode"].split("_")
    level: Any = "token" if unit == "token" else "row_sum"
    high = (
        settings.get("vllm_importance_sampling_clip_max")
        or settings["vllm_importance_sampling_cap"]
    )
    low = settings.get("vllm_importance_sampling_clip_min")
    weight: Reference = ImportanceWeight(level=level, low=low or 0.0, high=high)
    if treatment == "truncate":
        weight = Clipped(inner=ImportanceWeight(level=level, high=high), low=low)
    return Reweighted(loss=clipped(settings), weight=weight)


def rloo_loss(settings: Settings) -> Reference:
    return SequencePPO(**clips(settings))

"""What the docstrings of Liger's losses, and the papers that they name, say that they compute."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rlparity import references as ref
from rlparity.adapters.declaring import AGGREGATIONS, plus
from rlparity.api import Settings
from rlparity.families.token_fields import VOCABULARY
from rlparity.references import Reference, from_code
from rlparity.references.core.combinators import AtHalfTheProbability, Reweighted
from rlparity.references.corrections.importance import ImportanceWeight
from rlparity.references.policy.centred import CentredScore
from rlparity.references.policy.product_ratio import VESPO
from rlparity.references.policy.sequence import SequenceRatio
from rlparity.references.preference import variants
from rlparity.references.preference.dpo import MarginLoss
from rlparity.references.preference.reference_free import OddsRatio, SimPO, WithoutReference
from rlparity.references.preference.unpaired import KTO
from rlparity.references.regularisers.kl import RatioWeightedK3
from rlparity.references.supervised.cloning import ChosenLikelihood
from rlparity.references.supervised.distillation import (
    CosineDistance,
    GeneralisedJSD,
    TotalVariation,
)
from rlparity.references.supervised.log_probs import CrossEntropy, TokenLogSoftmax


def _surrogate(s: Settings, mean: dict[str, Any]) -> Reference:
    low, high = (s.get(f"epsilon_{side}", s.get(f"eps_{side}")) for side in ("low", "high"))
    if s["loss_type"] == "cispo":
        assert high is not None
        return AtHalfTheProbability(inner=ref.CISPO(clip_high=from_code(high - 1), **mean))
    if s["loss_type"] == "sapo":
        positive, negative = s["sapo_temperature_pos"], s["sapo_temperature_neg"]
        return ref.SAPO(tau_positive=positive, tau_negative=negative, **mean)
    if s["loss_type"] == "vespo":
        shape = {
            f"{k}_{sign}": s[f"vespo_{k}_{sign[:3]}"]
            for k in ("k", "lambda")
            for sign in ("positive", "negative")
        }
        return AtHalfTheProbability(inner=VESPO(**shape, least_ratio=from_code(1e-8), **mean))
    return ref.PPO(clip_low=low, clip_high=high, dual_clip=s["delta"], **mean)


def grpo(fixed: Settings, own: Settings) -> Reference | None:
    s = {**own, **fixed}
    if s["loss_type"] not in AGGREGATIONS:
        return None
    mean: dict[str, Any] = {"aggregation": AGGREGATIONS[s["loss_type"]], "empty_rows": "count"}
    total = s.get("num_items_in_batch") if s["loss_type"] in ("dapo", "cispo", "vespo") else None
    mean |= {"aggregation": "token_sum"} if total else {}
    by_row = s.get("importance_sampling_level") == "sequence"
    policy = SequenceRatio(inner=_surrogate(s, mean)) if by_row else _surrogate(s, mean)
    if cap := s.get("vllm_is_ratio"):
        if not isinstance(policy, ref.TokenLoss):
            return None
        policy = Reweighted(loss=policy, weight=ImportanceWeight(high=cap))
    kl = (
        RatioWeightedK3(**mean)
        if s.get("use_bias_correction_kl")
        else ref.KL(estimator="k3", **mean)
    )
    beta = s["beta"] * s.get("use_ref_model", True)
    loss = plus(policy, beta, SequenceRatio(inner=kl) if by_row else kl)
    if s["loss_type"] == "dr_grpo":
        return ref.Scaled(inner=loss, factor=1 / s["max_completion_length"])
    return ref.Scaled(inner=loss, factor=1 / total) if total else loss


DPO_LOSSES: dict[str, Callable[[Settings], Reference]] = {
    "sigmoid": lambda s: ref.DPO(beta=s["beta"]),
    "hinge": lambda s: variants.HingeDPO(beta=s["beta"]),
    "robust": lambda s: variants.RobustDPO(beta=s["beta"], flip_rate=s["label_smoothing"]),
    "exo_pair": lambda s: variants.EXO(beta=s["beta"], label_smoothing=s["label_smoothing"]),
    "nca_pair": lambda s: variants.NCA(beta=s["beta"]),
    "bco_pair": lambda s: variants.BinaryClassifier(beta=s["beta"]),
    "sppo_hard": lambda s: variants.SelfPlayPO(beta=s["beta"]),
    "apo_zero": lambda s: variants.APO(beta=s["beta"], anchor="zero"),
    "apo_down": lambda s: variants.APO(beta=s["beta"], anchor="down"),
    "discopop": lambda s: variants.DiscoPOP(beta=s["beta"], tau=s["discopop_tau"]),
}


def _with_likelihood(preference: Reference, s: Settings) -> Reference:
    likelihood = ChosenLikelihood(aggregation=from_code("token_mean"))
    factor = s.get("alpha", 1.0) * s["compute_nll_loss"]
    return AtHalfTheProbability(inner=plus(preference, factor, likelihood))


def dpo(s: Settings) -> Reference | None:
    formula = DPO_LOSSES.get(s["loss_type"])
    if formula is None:
        return None
    loss = formula(s)
    if s.get("average_log_prob"):
        if not isinstance(loss, MarginLoss):
            return None
        loss = replace(loss, over_tokens="mean")
    return _with_likelihood(loss if s["use_ref_model"] else WithoutReference(inner=loss), s)


def cpo(s: Settings) -> Reference:
    # Where it has no such setting, it takes the mean.
    over: Any = "mean" if s.get("average_log_prob", True) else "sum"
    loss = ref.DPO(beta=s["beta"], label_smoothing=s["label_smoothing"], over_tokens=over)
    return _with_likelihood(WithoutReference(inner=loss), s)


def simpo(s: Settings) -> Reference:
    loss = SimPO(beta=s["beta"], gamma=s["gamma"], label_smoothing=s["label_smoothing"])
    return _with_likelihood(loss, s)


def orpo(s: Settings) -> Reference:
    return _with_likelihood(OddsRatio(beta=s["beta"]), s)


def kto(s: Settings) -> Reference:
    over: Any = "mean" if s.get("average_log_prob") else "sum"
    loss = KTO(beta=s["beta"], centred=False, over_tokens=over)
    return loss if s["use_ref_model"] else AtHalfTheProbability(inner=WithoutReference(inner=loss))


def jsd(s: Settings) -> Reference:
    soft = GeneralisedJSD(beta=s["beta"], temperature=s["temperature"], aggregation="token_mean")
    return _with_hard_loss(soft, s)


def cosine(s: Settings) -> Reference:
    soft = ref.Scaled(inner=CosineDistance(aggregation="token_mean"), factor=s["beta"])
    return _with_hard_loss(soft, s)


def _with_hard_loss(soft: Reference, s: Settings) -> Reference:
    hard = TokenLogSoftmax(aggregation="token_mean")
    return plus(ref.Scaled(inner=soft, factor=s["weight_soft_loss"]), -s["weight_hard_loss"], hard)


def _reduced(s: Settings) -> Any:
    return {"sum": "token_sum", "none": "per_token"}.get(s.get("reduction", ""), "token_mean")


def cross_entropy(s: Settings) -> Reference:
    return CrossEntropy(
        smoothing=s["label_smoothing"],
        z_loss=s["lse_square_scale"],
        softcap=s.get("softcap"),
        by_probability=s.get("use_token_scaling", False),
        class_slope=s.get("weight") or s.get("ce_weight") or 0.0,
        aggregation=_reduced(s),
    )


def divergence(s: Settings) -> Reference:
    """Without a β, it is the KL of the teacher from the student."""
    beta, temperature = s.get("beta", s.get("jsd_beta", 0.0)), s.get("temperature", 1.0)
    return GeneralisedJSD(beta=beta, temperature=temperature, aggregation=_reduced(s))


def parallel_cross_entropy(s: Settings) -> Reference:
    """Megatron's smoothing gives the token itself no share."""
    others = VOCABULARY - (s["label_smoothing_formula"] == "megatron")
    return CrossEntropy(
        smoothing=s["label_smoothing"] * VOCABULARY / others, aggregation="per_token"
    )


def centred_score(corrections: Mapping[str, Settings], top: int, s: Settings) -> Reference:
    band = dict(corrections.get(s["correction"], {}))
    return CentredScore(
        top=top,
        centred=s["score_center"],
        temperature=s["temperature"],
        least_tail=s["eps"],
        dual_clip=from_code(3.0) if band.pop("sign", None) else None,
        aggregation="token_mean",
        **band,
    )


def total_variation(s: Settings) -> Reference:
    return TotalVariation(aggregation=_reduced(s))


CE_AND_TVD = {
    "loss": CrossEntropy(aggregation="per_token"),
    "tvd": TotalVariation(aggregation="per_token"),
}

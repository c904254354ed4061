"""What a step should make, put together from the claims of the function targets."""

from typing import Any

from rlparity import references as ref
from rlparity.adapters.declaring import plus
from rlparity.adapters.trl import claims
from rlparity.api import Settings
from rlparity.references import Reference, from_code
from rlparity.references.advantages.whole_rows import AtEachToken, EveryToken, FinishedResponses
from rlparity.references.core.combinators import AfterTheFirst, BeforeTheLast, Reweighted
from rlparity.references.core.tiny_model import PAD
from rlparity.references.policy.sequence import GMPO
from rlparity.references.policy.taught import (
    Demonstrated,
    SampledDistillation,
    SelfDistillationWeight,
)
from rlparity.references.supervised.distillation import (
    GeneralisedJSD,
    SortedDistance,
    SparseJSD,
    TopJSD,
)

MERGING = "uld_token_merge_strategy"
MATCHED = "uld_hybrid_matched_weight"
PAD_FINISHES = "the pad id finishes a completion too"
BY_ROW: dict[str, Any] = {"aggregation": from_code("seq_mean_token_mean"), "empty_rows": "count"}


def loss(cispo_cap: float | None, settings: Settings) -> Reference | None:
    if settings["loss_type"] == "cispo" and settings["epsilon_high"] is None:
        settings = {**settings, "epsilon_high": cispo_cap}
    if settings["loss_type"] not in claims.AGGREGATIONS or not (policy := _policy(settings)):
        return None
    total = claims.with_kl(policy, settings)
    if not (coefficient := settings.get("entropy_coef")):
        return total
    if settings["top_entropy_quantile"] < 1:
        return None
    bonus = ref.Scaled(inner=claims.entropy_bonus(settings), factor=coefficient)
    return ref.Sum(first=total, second=bonus)


def _policy(settings: Settings) -> Reference | None:
    """None where no function target claims how the settings combine."""
    policy = claims.policy_term(settings)
    corrects = settings["use_vllm"] and settings["vllm_importance_sampling_correction"]
    weights = [claims.vllm_weight(settings)] if corrects else []
    weights += [claims.high_entropy(settings)] if settings["top_entropy_quantile"] < 1 else []
    if not weights:
        return policy
    if len(weights) > 1 or not isinstance(policy, ref.TokenLoss):
        return None
    if corrects and settings["loss_type"] == "vespo":
        return None
    return Reweighted(loss=policy, weight=weights[0])


def advantages(settings: Settings) -> Reference:
    return AtEachToken(inner=claims.grpo_advantage(settings))


def mask(settings: Settings) -> Reference:
    if settings["mask_truncated_completions"]:
        return FinishedResponses(other_end=from_code(float(PAD)))
    return EveryToken()


def rloo_advantages(settings: Settings) -> Reference:
    return AtEachToken(inner=claims.leave_one_out(settings))


def gmpo_loss(settings: Settings) -> Reference:
    """A row with no valid token counts, as it does in the mean over the group."""
    policy = GMPO(**claims.clips(settings), empty_rows="count")
    kl = ref.KL(estimator="k3", aggregation="seq_mean_token_mean", empty_rows="count")
    return ref.Sum(first=policy, second=ref.Scaled(inner=kl, factor=settings["beta"]))


def divergence(settings: Settings) -> Reference:
    return GeneralisedJSD(beta=settings["beta"], aggregation="token_mean")


def sparse_divergence(settings: Settings) -> Reference:
    shape = {"top": settings["loss_top_k"], "tail": settings["loss_add_tail"]}
    return SparseJSD(beta=settings["beta"], **shape, aggregation="token_mean")


def uld(settings: Settings) -> Reference | None:
    student, teacher = (settings[f"uld_{each}_temperature"] for each in ("student", "teacher"))
    gap: Reference = SortedDistance(
        student_temperature=student, teacher_temperature=teacher, **BY_ROW
    )
    if settings["uld_use_hybrid_loss"]:  # The two vocabularies match in every word.
        if student != teacher:
            return None
        gap = GeneralisedJSD(beta=settings["beta"], temperature=student, **BY_ROW)
    skips_eos = settings["uld_skip_student_eos"]
    if settings.get(MERGING) == "bayesian":
        gap = BeforeTheLast(inner=gap) if skips_eos else gap
    elif skips_eos:
        gap = AfterTheFirst(inner=gap, count=1)
    else:
        return None  # It would take what the models predict after the eos.
    weight = settings["uld_distillation_weight"]
    if settings["uld_use_hybrid_loss"] and settings.get(MATCHED) is not None:
        weight *= settings[MATCHED]
    distilled = ref.Scaled(inner=gap, factor=weight)
    return plus(
        distilled,
        settings["uld_crossentropy_weight"],
        ref.BehaviourCloning(aggregation="token_mean"),
    )


def uld_of_the_answer(settings: Settings) -> Reference | None:
    return uld({**settings, MERGING: "bayesian"})


def iw_opd(settings: Settings) -> Reference:
    if settings["distillation_objective"] == "iw_opd":
        return SampledDistillation(early_bonus=settings["iw_opd_gamma"], aggregation="token_mean")
    beta, top, tail = settings["beta"], settings["loss_top_k"], settings["loss_add_tail"]
    if not top or (top == 1 and settings.get("reverse_kl_top_1_mode") != "argmax"):
        return sparse_divergence(settings) if top else divergence(settings)
    whose: Any = {0: "teacher", 1: "student"}.get(beta, "either")
    return TopJSD(beta=beta, top=top, tail=tail, whose=whose, aggregation="token_mean")


def self_distillation(settings: Settings) -> Reference:
    beta, mode = settings["distillation_alpha"], settings["distillation_mode"]
    loss: ref.TokenLoss = SampledDistillation(**BY_ROW)
    if mode == "full_logits":
        loss = GeneralisedJSD(beta=beta, **BY_ROW)
    elif mode == "topk_logits":
        top, tail = settings["distillation_topk"], settings["distillation_add_tail"]
        loss = TopJSD(beta=beta, top=top, tail=tail, whose=from_code("student"), **BY_ROW)
    gated = "success_reward_threshold" in settings
    weight = SelfDistillationWeight(cap=settings["distillation_is_clip"], gated=gated)
    weighted = Reweighted(loss=loss, weight=weight)
    skipped = settings.get("num_loss_tokens_to_skip")
    return AfterTheFirst(inner=weighted, count=skipped) if skipped else weighted


def demonstrated(settings: Settings) -> Reference:
    own = not settings["dont_reprompt_on_self_success"]
    return Demonstrated(success=settings["success_reward_threshold"], own=own)


def sdpo(settings: Settings) -> Reference:
    share = settings["distillation_weight"]
    distilled = ref.Scaled(inner=self_distillation(settings), factor=share)
    return plus(distilled, 1 - share, claims.grpo_loss(settings))


def online_dpo(settings: Settings) -> Reference:
    return (ref.IPO if settings["loss_type"] == "ipo" else ref.DPO)(beta=settings["beta"])

"""What the docs of its GRPO, RLOO and DPO configs say that each setting computes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rlparity import references as ref
from rlparity.adapters.declaring import AGGREGATIONS as AGGREGATIONS
from rlparity.adapters.declaring import logged, sum_of
from rlparity.adapters.trl.drivers.configs import numbers_in
from rlparity.api import Claim, Settings
from rlparity.references import Reference, from_code
from rlparity.references.advantages.filtering import AmongScored
from rlparity.references.advantages.group_relative import DecoupledAdvantage
from rlparity.references.advantages.kl_in_reward import SequenceKLPenalty
from rlparity.references.advantages.normalisers import StandardisedRows
from rlparity.references.advantages.reward_shaping import OfWeightedRewards
from rlparity.references.core.combinators import Clipped, Reweighted
from rlparity.references.corrections.importance import ImportanceWeight
from rlparity.references.logged.clipping import share_clipped
from rlparity.references.logged.pairs import ImplicitReward, ResponseLogProb
from rlparity.references.policy.ppo import SequenceMaskedPPO
from rlparity.references.policy.product_ratio import VESPO, SequencePPO
from rlparity.references.policy.sequence import SequenceRatio
from rlparity.references.preference import variants
from rlparity.references.preference.dpo import FDPO
from rlparity.references.regularisers.controllers import (
    SteppedEntropyBonus,
    SteppedEntropyCoefficient,
)
from rlparity.references.regularisers.entropy import HighEntropyTokens
from rlparity.references.regularisers.kl import RatioWeightedK3
from rlparity.references.supervised.cloning import ChosenLikelihood

Formula = Callable[[Settings], Reference]
LOGGED = "the trainer's docs, on its logged metrics"


def aggregated(settings: Settings) -> dict[str, Any]:
    aggregation = AGGREGATIONS[settings["loss_type"]]
    counts = {"empty_rows": "count"} if settings["loss_type"] == "dr_grpo" else {}
    return {"aggregation": aggregation, **counts}


def clips(settings: Settings) -> dict[str, Any]:
    low, high = settings["epsilon"], settings.get("epsilon_high")
    return {"clip_low": low, "clip_high": low if high is None else high}


def clipped(settings: Settings) -> ref.TokenLoss:
    return ref.PPO(**clips(settings), dual_clip=settings.get("delta"), **aggregated(settings))


def cispo(settings: Settings) -> ref.TokenLoss:
    """`epsilon_high` is the cap itself. Left unset, the paper's 1 + ε is all that is documented."""
    cap = settings["epsilon_high"]
    return ref.CISPO(
        clip_high=settings["epsilon"] if cap is None else cap - 1, **aggregated(settings)
    )


def sapo(settings: Settings) -> ref.TokenLoss:
    positive, negative = settings["sapo_temperature_pos"], settings["sapo_temperature_neg"]
    return ref.SAPO(tau_positive=positive, tau_negative=negative, **aggregated(settings))


def vespo(settings: Settings) -> ref.TokenLoss:
    return VESPO(
        k_positive=settings["vespo_k_pos"],
        lambda_positive=settings["vespo_lambda_pos"],
        k_negative=settings["vespo_k_neg"],
        lambda_negative=settings["vespo_lambda_neg"],
        least_ratio=1e-8,  # get_gamma_weights says that the original implementation has it
        **aggregated(settings),
    )


SURROGATES: dict[str, Callable[[Settings], ref.TokenLoss]] = {
    "cispo": cispo,
    "sapo": sapo,
    "vespo": vespo,
}


def policy_term(settings: Settings) -> Reference:
    loss = SURROGATES.get(settings["loss_type"], clipped)(settings)
    if settings.get("importance_sampling_level") != "sequence":
        return loss
    if isinstance(loss, ref.PPO) and loss.dual_clip is None:
        return ref.GSPO(**clips(settings), **aggregated(settings))
    return SequenceRatio(inner=loss)


def kl_term(settings: Settings) -> Reference:
    if settings.get("use_bias_correction_kl"):
        return RatioWeightedK3(**aggregated(settings))
    return ref.KL(estimator="k3", **aggregated(settings))


def grpo_loss(settings: Settings) -> Reference:
    return with_kl(policy_term(settings), settings)


def with_kl(loss: Reference, settings: Settings) -> Reference:
    if beta := settings.get("beta"):
        loss = ref.Sum(first=loss, second=ref.Scaled(inner=kl_term(settings), factor=beta))
    if settings["loss_type"] == "dr_grpo":
        return ref.Scaled(inner=loss, factor=1 / settings["max_completion_length"])
    return loss


def vllm_weight(settings: Settings) -> Reference:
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
    return weight


def vllm_corrected(settings: Settings) -> Reference:
    return Reweighted(loss=clipped(settings), weight=vllm_weight(settings))


def _logged_share(sides: str, settings: Settings) -> Reference | None:
    """None where the first micro-batch is not the case's, or the ratio is a row's."""
    if settings.get("steps_per_generation") or settings["importance_sampling_level"] != "token":
        return None
    both = share_clipped(**clips(settings))
    return {"low": replace(both, cap=None), "high": replace(both, floor=None)}.get(sides, both)


LOGGED_ENTROPY = logged(ref.Entropy(aggregation="token_mean"), LOGGED)
GRPO_LOGS = {
    f"clip_ratio/{sides}_mean": logged(partial(_logged_share, sides), LOGGED)
    for sides in ("low", "high", "region")
}


def rloo_loss(settings: Settings) -> Reference:
    return SequencePPO(**clips(settings))


def entropy_bonus(settings: Settings) -> Reference:
    return ref.Scaled(inner=ref.Entropy(aggregation="token_mean"), factor=-1.0)


def _stepped(kind: type[SteppedEntropyCoefficient], settings: Settings) -> Reference:
    return kind(
        coefficient=settings["entropy_coef"],
        delta=settings["entropy_coef_delta"],
        target=settings["entropy_target"],
        low=settings["entropy_coef_min"],
        high=settings["entropy_coef_max"],
    )


STEPPED_BONUS = partial(_stepped, SteppedEntropyBonus)
STEPPED_COEFFICIENT = partial(_stepped, SteppedEntropyCoefficient)


def high_entropy(settings: Settings) -> Reference:
    return HighEntropyTokens(fraction=settings["top_entropy_quantile"])


def on_top_entropy(settings: Settings) -> Reference:
    return Reweighted(loss=clipped(settings), weight=high_entropy(settings))


def sequence_masked(settings: Settings) -> Reference:
    threshold = settings["off_policy_mask_threshold"]
    return SequenceMaskedPPO(delta=threshold, **clips(settings), aggregation="token_mean")


EPS = from_code(1e-4)


def grpo_advantage(settings: Settings) -> Reference:
    if settings["scale_rewards"] == "none":
        return ref.GRPOAdvantage(std=None)
    return ref.GRPOAdvantage(std="sample", eps=EPS, std_over=settings["scale_rewards"])


def among_scored(settings: Settings) -> Reference:
    return AmongScored(inner=grpo_advantage(settings))


def _reward_weights(settings: Settings) -> dict[str, float]:
    first, second = map(float, (settings["reward_weights"] or "1 1").split())
    return {"first_weight": first, "second_weight": second}


def of_two_rewards(leaves_one_out: bool, settings: Settings) -> Reference:
    centred = ref.RLOOAdvantage() if leaves_one_out else ref.GRPOAdvantage(std=None)
    return OfWeightedRewards(inner=centred, **_reward_weights(settings))


def decoupled_advantage(settings: Settings) -> Reference:
    each = ref.GRPOAdvantage(std="sample", eps=EPS)
    summed = DecoupledAdvantage(each=each, **_reward_weights(settings))
    return StandardisedRows(inner=summed, eps=EPS)


def leave_one_out(settings: Settings) -> Reference:
    clip = settings["reward_clip_range"]
    advantage: Reference = SequenceKLPenalty(
        inner=ref.RLOOAdvantage(),
        beta=settings["beta"],
        reward_clip=clip and float(clip.split()[1]),
    )
    if settings["normalize_advantages"]:
        return StandardisedRows(inner=advantage, eps=EPS)
    return advantage


DIVERGENCES = {
    "reverse_kl": "reverse_kl",
    "forward_kl": "forward_kl",
    "js_divergence": "jensen_shannon",
    "alpha_divergence": "alpha",
}


def _sigmoid(s: Settings) -> Reference:
    if s["f_divergence_type"] == "reverse_kl" and s["ld_alpha"] is None:
        return ref.DPO(beta=s["beta"])
    return FDPO(
        beta=s["beta"],
        divergence=DIVERGENCES[s["f_divergence_type"]],  # type: ignore[arg-type]
        alpha=s["f_alpha_divergence_coef"],
        tail_weight=1.0 if s["ld_alpha"] is None else s["ld_alpha"],
    )


FORMULAS: dict[str, Formula] = {
    "sigmoid": _sigmoid,
    "sigmoid_norm": lambda s: ref.DPO(beta=s["beta"], over_tokens="mean"),
    "ipo": lambda s: ref.IPO(beta=s["beta"], over_tokens=from_code("mean")),
    "hinge": lambda s: variants.HingeDPO(beta=s["beta"]),
    "robust": lambda s: variants.RobustDPO(beta=s["beta"], flip_rate=s["label_smoothing"]),
    "udpo": lambda s: variants.UDPO(beta=s["beta"], flip_rate=s["label_smoothing"]),
    "exo_pair": lambda s: variants.EXO(beta=s["beta"], label_smoothing=s["label_smoothing"]),
    "nca_pair": lambda s: variants.NCA(beta=s["beta"]),
    "bco_pair": lambda s: variants.BinaryClassifier(beta=s["beta"]),
    "sppo_hard": lambda s: variants.SelfPlayPO(beta=s["beta"]),
    "aot": lambda s: variants.AOT(beta=s["beta"], paired=True, flip_rate=s["label_smoothing"]),
    "aot_unpaired": lambda s: variants.AOT(
        beta=s["beta"], paired=False, flip_rate=s["label_smoothing"]
    ),
    "apo_zero": lambda s: variants.APO(beta=s["beta"], anchor="zero"),
    "apo_down": lambda s: variants.APO(beta=s["beta"], anchor="down"),
    "discopop": lambda s: variants.DiscoPOP(beta=s["beta"], tau=s["discopop_tau"]),
    "sft": lambda s: ChosenLikelihood(aggregation="token_mean"),
}


MIXED = ("sigmoid", "hinge", "apo_zero")


def weighted_losses(settings: Settings) -> Reference | None:
    plain = {**settings, "f_divergence_type": "reverse_kl", "ld_alpha": None}
    return weighted([FORMULAS[name](plain) for name in MIXED], settings)


def weighted(terms: Sequence[Reference | None], settings: Settings) -> Reference | None:
    weights = numbers_in(settings["loss_weights"]) or [1.0] * len(terms)
    pairs = zip(terms, weights, strict=False)
    scaled: list[Reference] = [ref.Scaled(inner=x, factor=w) for x, w in pairs if x is not None]
    return sum_of(scaled) if len(scaled) == len(terms) else None


def _logged_reward(of: Any, settings: Settings) -> Reference | None:
    return None if settings["ld_alpha"] else ImplicitReward(beta=settings["beta"], of=of)


def _logged_logp(of: Any, settings: Settings) -> Reference | None:
    return None if settings["ld_alpha"] else ResponseLogProb(of=of)


DPO_LOGS = {
    f"{kind}/{of}": logged(partial(formula, of), LOGGED)
    for kind, formula, sides in [
        ("rewards", _logged_reward, ("chosen", "rejected", "margins")),
        ("logps", _logged_logp, ("chosen", "rejected")),
    ]
    for of in sides
}


def dpo_claim(name: str) -> Claim:
    if name == "bco_pair":
        return Claim(
            FORMULAS[name],
            "the docs of DPOTrainer",
            paper=lambda s: variants.ShiftedClassifier(beta=s["beta"]),
            convention="The rewards are not shifted by their mean, as the paper's are.",
        )
    if name != "ipo":
        return Claim(FORMULAS.get(name), "the docstring of DPOConfig, and the paper of this loss")
    return Claim(
        FORMULAS[name],
        "the paper of this loss; taken from its code: the mean over tokens",
        paper=lambda s: ref.IPO(beta=s["beta"]),
        convention="Log-ratios are averaged over each completion's tokens, not summed.",
    )

"""What the losses and advantages for language models should equal."""

from dataclasses import replace
from functools import partial
from typing import Any

from rlparity import references as ref
from rlparity.adapters.declaring import logged
from rlparity.api import Claim, Settings
from rlparity.references import Reference, from_code
from rlparity.references.advantages.multi_turn import TrajectoryAdvantage
from rlparity.references.core.tokens import Aggregation
from rlparity.references.logged.clipping import share_clipped
from rlparity.references.policy.ppo import ClippedRatio, KLMaskedPPO, PPOOnLogits
from rlparity.references.preference.reward_model import BradleyTerry, SquaredScores
from rlparity.references.regularisers.kl import ForwardKL
from rlparity.references.supervised.cloning import MinorSFT

AGGREGATIONS: dict[tuple[str, str], Aggregation] = {
    ("token_mean", "mean"): "token_mean",
    ("token_mean", "sum"): "token_sum",
    ("prompt_mean", "mean"): "seq_mean_token_mean",
    # The two docstrings disagree here, and the more specific setting is taken to win.
    ("prompt_mean", "sum"): "seq_mean_token_mean",
}
KL_BASIS = "GRPO (arXiv 2402.03300) averages k3 over the same tokens as the objective"


def aggregation(settings: Settings) -> Aggregation:
    modes = (settings.get("aggregation", "token_mean"), settings.get("reduction", "mean"))
    return "per_token" if "none" in modes else AGGREGATIONS[modes]


def clips(settings: Settings) -> dict[str, Any]:
    both = settings.get("clip_epsilon")
    return {"clip_low": settings.get("eps_low", both), "clip_high": settings.get("eps_high", both)}


def surrogate(formula: Any, settings: Settings, **fields: Any) -> Reference:
    reference: Reference = formula(**clips(settings), aggregation=aggregation(settings), **fields)
    return reference


def scaled(reference: Reference, factor: float) -> Reference:
    return reference if factor == 1 else ref.Scaled(inner=reference, factor=factor)


def kl_penalty(coefficient: str, against: Any, settings: Settings) -> Reference | None:
    if not settings[coefficient]:
        return None
    # The penalty is one number even where the objective is left unreduced.
    mode = "token_mean" if aggregation(settings) == "per_token" else aggregation(settings)
    return scaled(ref.KL(estimator="k3", against=against, aggregation=mode), settings[coefficient])


def entropy_bonus(settings: Settings) -> Reference:
    return scaled(ref.Entropy(aggregation=aggregation(settings)), -settings["entropy_coeff"])


def kl_masked(settings: Settings) -> Reference:
    threshold = settings["kl_mask_threshold"]
    if not threshold:
        return surrogate(ref.PPO, settings)
    return surrogate(KLMaskedPPO, settings, threshold=threshold, empty_rows="count")


OBJECTIVE = Claim(partial(surrogate, ref.PPO), "the docstring of GRPOLoss")
ON_LOGITS = partial(surrogate, PPOOnLogits)
SUBCLASS_CLAIMS = {
    "DAPO": Claim(partial(surrogate, ref.PPO), "its docstring: eq. 10 of arXiv 2503.14476"),
    "CISPOLoss": Claim(
        partial(surrogate, ClippedRatio),
        "the formula in its docstring",
        paper=partial(surrogate, ref.CISPO),
        convention="Differentiates the clipped ratio itself, so a clipped token gets no gradient; "
        "the paper stops the ratio's gradient so that every token keeps one.",
    ),
}


def grpo_outputs() -> dict[str, Claim]:
    in_kl = partial(Claim, basis=KL_BASIS, location="objectives/llm/grpo.py, GRPOLoss._kl_to_ref")
    of_ref = partial(in_kl, requires={"kl_to_ref_coeff": 1.0})
    of_inference = partial(in_kl, requires={"kl_to_inference_coeff": 1.0})
    to_ref = ref.KL(estimator="k3", aggregation="token_mean")
    to_inference = replace(to_ref, against="old_logp")
    return {
        "loss_objective": OBJECTIVE,
        "loss_kl_to_ref": of_ref(partial(kl_penalty, "kl_to_ref_coeff", "ref_logp")),
        "loss_kl_to_inference": of_inference(
            partial(kl_penalty, "kl_to_inference_coeff", "old_logp")
        ),
        "loss_entropy": Claim(entropy_bonus, "the docstring of `entropy_bonus`"),
        "kl_to_ref": of_ref(to_ref, metric=True),
        "kl_to_inference": of_inference(to_inference, metric=True),
        "kl_approx": Claim(scaled(replace(to_inference, estimator="k1"), -1), metric=True),
        "clip_fraction": logged(lambda s: share_clipped(**clips(s), where="anywhere")),
        "entropy": Claim(ref.Entropy(aggregation="token_mean"), metric=True),
    }


# By `reduction` and `normalize_by_seq_length`.
ROW_AGGREGATIONS: dict[tuple[str, bool], Aggregation] = {
    ("mean", True): "seq_mean_token_mean",
    ("mean", False): "seq_mean_token_sum",
    ("sum", True): "seq_sum_token_mean",
    ("sum", False): "token_sum",
    ("none", True): "per_row_mean",
    ("none", False): "per_row_sum",
}


def row_aggregation(settings: Settings) -> Aggregation:
    return ROW_AGGREGATIONS[settings["reduction"], settings["normalize_by_seq_length"]]


def sft_outputs() -> dict[str, Claim]:
    kl = ref.KL(estimator="k3", aggregation="token_mean")
    basis = "the docstring of `_kl_to_ref`: a mean over the assistant's tokens"
    place = "objectives/llm/sft.py, SFTLoss._kl_to_ref"
    in_kl = partial(Claim, basis=basis, location=place, requires={"kl_to_ref_coeff": 1.0})
    return {
        "loss_sft": Claim(
            lambda settings: ref.BehaviourCloning(aggregation=row_aggregation(settings)),
            "the docstring of SFTLoss",
        ),
        "loss_kl_to_ref": in_kl(
            lambda settings: ref.Scaled(inner=kl, factor=settings["kl_to_ref_coeff"])
        ),
        "kl_to_ref": in_kl(kl, metric=True),
    }


def minor_sft(settings: Settings) -> Reference:
    return MinorSFT(
        beta=settings["beta"],
        over_tokens="mean" if settings["normalize_by_seq_length"] else "sum",
        reduction=settings["reduction"],
    )


def distillation_outputs() -> dict[str, Claim]:
    def claim(settings: Settings) -> Reference:
        if settings["kl_direction"] == "forward":
            return ForwardKL(aggregation=row_aggregation(settings))
        return ref.KL(estimator="k3", aggregation=row_aggregation(settings))

    basis = "the docstring of DistillationLoss"
    return {
        "loss_distill": Claim(claim, basis),
        "kl_to_teacher": Claim(
            lambda settings: claim({**settings, "reduction": "mean"}), basis, metric=True
        ),
    }


def reward_model_outputs() -> dict[str, Claim]:
    def centring(settings: Settings) -> Reference:
        squares = SquaredScores(reduction=settings["reduction"])
        return ref.Scaled(inner=squares, factor=settings["center_coeff"])

    basis = "the docstring of RewardModelLoss"
    return {
        "loss_reward_model": Claim(lambda s: BradleyTerry(reduction=s["reduction"]), basis),
        "loss_center": Claim(centring, basis, requires={"center_coeff": 1.0}),
    }


NORMALISED = ref.GRPOAdvantage(std="sample", eps=from_code(1e-6), eps_on="std_floor")
ADVANTAGE_BASIS = (
    "the docstring of MCAdvantage: (R − mean) / std; taken from its code: the std's floor"
)


def trajectory_advantage(settings: Settings) -> Reference:
    return TrajectoryAdvantage(inner=NORMALISED, row_return=settings.get("trajectory_return"))

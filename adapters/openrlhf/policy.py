"""The actor's loss: the policy term, its off-policy correction, the KL and the entropy."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from rlparity.adapters.openrlhf import drivers
from rlparity.adapters.openrlhf.fields import WITH_ROLLOUT
from rlparity.adapters.openrlhf.flags import Flags
from rlparity.adapters.openrlhf.loading import PLACEHOLDERS, load
from rlparity.api import Claim, Domain, Option, Settings, Target, Twin
from rlparity.references import GSPO, KL, PPO, Entropy, Reference, Scaled
from rlparity.references.core.combinators import Clipped, Reweighted
from rlparity.references.core.reference import from_code
from rlparity.references.corrections.importance import GatedRatio, ImportanceWeight
from rlparity.references.corrections.rejection import RatioRejection
from rlparity.references.policy.dppo import BinaryTrustRegion
from rlparity.references.policy.sequence import SequenceRatio
from rlparity.references.regularisers.kl import ScoreFunctionKL

TRAINER_STAND_INS = (
    PLACEHOLDERS,
    "the model, which returns the given outputs",
    "the DeepSpeed engine: one device, each loss divided by the number of micro-batches",
)
STEP = Domain(equal_parts=True)
CORRECTION = "algo.advantage.is_correction_"
KL_CAP = from_code(10.0)


def windowed(flags: Flags) -> bool:
    """Whether the training loop counts tokens over the whole optimiser step."""
    return flags.release.at_least(0, 10, 4)


def _step(flags: Flags, fixed: Mapping[str, Any], reads: Sequence[str]) -> Any:
    return partial(
        drivers.actor_step, fixed=fixed, reads=reads, flat=flags.flat, windowed=windowed(flags)
    )


def _actor(flags: Flags, fixed: Mapping[str, Any], reads: Sequence[str], **target: Any) -> Target:
    shared = {"domain": STEP, "location": load("models.loss").PolicyLoss}
    return Target(
        run_step=_step(flags, fixed, reads),
        reach="caller",
        stand_ins=TRAINER_STAND_INS,
        **{**shared, **target},
    )


def bounds(pair: str) -> tuple[float, float]:
    low, high = map(float, pair.split())
    return low, high


def _clip_options(flags: Flags) -> dict[str, Any]:
    return (
        flags.option("actor.eps_clip", [0.1], invalid=[-0.2])
        | flags.option("actor.eps_clip_low_high", ["0.2 0.28"])
        | flags.option("actor.dual_clip", [3.0], invalid=[0.5])
    )


def _clipped(settings: Settings, aggregation: Any) -> PPO:
    low = high = settings["actor.eps_clip"]
    if pair := settings.get("actor.eps_clip_low_high"):
        low, high = bounds(pair)
    dual_clip = settings.get("actor.dual_clip")
    return PPO(clip_low=low, clip_high=high, dual_clip=dual_clip, aggregation=aggregation)


def _ppo(settings: Settings) -> PPO:
    return _clipped(settings, settings.get("actor.loss_agg_mode", "token-mean").replace("-", "_"))


def _gspo(settings: Settings) -> Reference:
    loss = _clipped(settings, "seq_mean_token_mean")
    if loss.dual_clip is None:
        return GSPO(clip_low=loss.clip_low, clip_high=loss.clip_high)
    return SequenceRatio(inner=loss)


def ppo(flags: Flags) -> Target:
    return _actor(
        flags,
        {},
        ["old_logp", "advantages"],
        claims={"loss": Claim(_ppo, "README: PPO-clip; the help of --actor.loss_agg_mode")},
        options=_clip_options(flags) | flags.option("actor.loss_agg_mode"),
        description="The clipped policy loss, through the actor's training step",
        covers=["PolicyLoss", "policy_loss_type=ppo"],
        topic="PPO",
    )


def gspo(flags: Flags) -> Target:
    reads, twins = ["old_logp", "advantages"], []
    if flags.action("actor.loss_agg_mode"):
        by_row = _step(flags, {"actor.loss_agg_mode": "seq-mean-token-mean"}, reads)
        whole = partial(drivers.in_one_micro_batch, **by_row.keywords)
        twins = [Twin("PPO under seq-mean-token-mean", whole, on_policy=True)]
    return _actor(
        flags,
        {"actor.policy_loss_type": "gspo"},
        reads,
        claims={"loss": Claim(_gspo, "PolicyLoss names arXiv 2507.18071")},
        options=_clip_options(flags),
        domain=Domain(equal_parts=True, row_advantages=True),
        twins=twins,
        description="GSPO, through the actor's training step",
        covers=["PolicyLoss", "policy_loss_type=gspo"],
        topic="GSPO",
    )


def unknown(name: str, flags: Flags) -> Target:
    return _actor(
        flags,
        {"actor.policy_loss_type": name},
        ["old_logp", "advantages"],
        domain=Domain(equal_parts=True, row_advantages=True),
        description=f"The {name} policy loss, which is newer than this adapter",
        covers=[f"policy_loss_type={name}"],
    )


def _truncated(settings: Settings) -> Reference:
    low, high = bounds(settings[CORRECTION + "threshold"])
    return Clipped(inner=ImportanceWeight(high=high), low=low)


def _masked(settings: Settings) -> Reference:
    low, high = bounds(settings[CORRECTION + "threshold"])
    return ImportanceWeight(low=low, high=high)


def _masked_by_row(settings: Settings) -> Reference:
    low, high = bounds(settings[CORRECTION + "threshold"])
    return GatedRatio(gate=RatioRejection(level="row_mean", low=low, high=high))


def _trust_region(divergence: Any, settings: Settings) -> Reference:
    gate = BinaryTrustRegion(
        divergence=divergence,
        level="token" if settings[CORRECTION + "level"] == "token" else "row_mean",
        high=float(settings[CORRECTION + "threshold"]),
        least_probability=from_code(1e-6),
    )
    return GatedRatio(gate=gate)


# By the name of each scheme: its weight, and the flags that have chosen it since 0.11.2.
RATIO_SCHEMES = {
    "tis": (_truncated, {"level": "token", "mode": "clip"}),
    "icepop": (_masked, {"level": "token", "mode": "mask"}),
    "seq-mask-tis": (_masked_by_row, {"level": "seq", "mode": "mask"}),
}
DIVERGENCE_GATES = {"binary_kl": "kl", "tv": "total_variation"}


def _corrected(
    flags: Flags,
    chosen: Mapping[str, Any],
    weight: Callable[[Settings], Reference],
    taken: str = "",
    **target: Any,
) -> Target:
    claim = Claim(
        lambda settings: Reweighted(loss=_ppo(settings), weight=weight(settings)),
        f"the help of the is_correction flags{taken}",
    )
    return _actor(
        flags,
        {CORRECTION + name: value for name, value in chosen.items()},
        ["old_logp", "advantages", "rollout_logp"],
        claims={"loss": claim},
        family=WITH_ROLLOUT,
        description="PPO, corrected for the gap between the trainer's and vLLM's log-probs",
        **target,
    )


def ratio_correction(scheme: str, flags: Flags) -> Target:
    weight, chosen = RATIO_SCHEMES[scheme]
    by_type = flags.action(CORRECTION + "type") is not None
    return _corrected(
        flags,
        {"enable": True, "type": scheme} if by_type else chosen,
        weight,
        options=flags.option("actor.eps_clip")
        | flags.option(CORRECTION + "threshold", ["0.8 1.25"], invalid=["2.0 0.5"]),
        covers=[f"is_correction_type={scheme}" if by_type else "is_correction_gating=ratio"],
    )


def divergence_correction(gating: str, flags: Flags) -> Target:
    # The defaults, "off" and a band for ratios, are refused or idle with a divergence.
    options = {
        CORRECTION + "level": Option("seq", ["token"]),
        CORRECTION + "threshold": Option(0.05, [0.2], invalid=[-0.1]),
    }
    return _corrected(
        flags,
        {"gating": gating},
        partial(_trust_region, DIVERGENCE_GATES[gating]),
        "; taken from its code: the least probability, 1e-6",
        options=flags.option("actor.eps_clip") | options,
        covers=[f"is_correction_gating={gating}"],
    )


def _kl(cap: float | None, settings: Settings) -> Reference:
    estimator = settings["algo.kl.estimator"]
    if settings.get("algo.kl.unbiased_gradient"):
        return ScoreFunctionKL(
            estimator=estimator, cap=cap, ratio_cap=from_code(10.0), aggregation="token_mean"
        )
    return KL(estimator=estimator, cap=cap, aggregation="token_mean")


def kl_loss(flags: Flags) -> Target:
    claim = Claim(
        partial(_kl, KL_CAP),
        "the docstring of compute_approx_kl; taken from its code: both caps of 10",
        paper=partial(_kl, None),
        convention="Each token's estimate is clamped to ±10.",
    )
    estimators = flags.action("algo.kl.estimator").choices
    return _actor(
        flags,
        {"algo.kl.use_loss": True, "algo.kl.init_coef": 1.0},
        ["old_logp", "ref_logp"],
        claims={"loss": claim},
        options=flags.option("algo.kl.estimator")
        | flags.option("algo.kl.unbiased_gradient", [True]),
        location=load("models.utils").compute_approx_kl,
        description="The KL term of the actor's loss, with coefficient 1 and zero advantages",
        covers=[f"kl.estimator={name}" for name in estimators],
        topic="KL",
    )


def entropy(flags: Flags) -> Target:
    bonus = Scaled(inner=Entropy(aggregation="token_mean"), factor=-1.0)
    return _actor(
        flags,
        {"actor.entropy_coef": 1.0},
        ["entropy"],
        claims={"loss": Claim(bonus, "the help of --actor.entropy_coef")},
        location=load("trainer.ray.ppo_actor").ActorPPOTrainer.training_step,
        description="The entropy term of the actor's loss, with coefficient 1 and zero advantages",
    )

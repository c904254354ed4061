"""The actor's loss: the policy term, its off-policy correction, the KL and the entropy."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from rlparity.adapters.declaring import PPO_KL, logged
from rlparity.adapters.openrlhf import claims
from rlparity.adapters.openrlhf.drivers import trainers as drivers
from rlparity.adapters.openrlhf.drivers.fields import WITH_ROLLOUT
from rlparity.adapters.openrlhf.drivers.flags import Flags
from rlparity.adapters.openrlhf.drivers.loading import PLACEHOLDERS, load
from rlparity.api import Claim, Domain, Option, Target, Twin

TRAINER_STAND_INS = (
    PLACEHOLDERS,
    "the model, which returns the given outputs",
    "the DeepSpeed engine: one device, each loss divided by the number of micro-batches",
)
STEP = Domain(equal_parts=True)


def windowed(flags: Flags) -> bool:
    """Whether the training loop counts tokens over the whole optimiser step."""
    return flags.release.at_least(0, 10, 4)


def _step(flags: Flags, fixed: Mapping[str, Any], reads: Sequence[str]) -> Any:
    return partial(
        drivers.actor_step, fixed=fixed, reads=reads, flat=flags.flat, windowed=windowed(flags)
    )


def through_trainer(loss: str, **target: Any) -> Target:
    """A class of `models.loss`, as its trainer calls it."""
    defaults = {"domain": STEP, "location": getattr(load("models.loss"), loss)}
    return Target(reach="caller", stand_ins=TRAINER_STAND_INS, **defaults | target)


def _actor(flags: Flags, fixed: Mapping[str, Any], reads: Sequence[str], **target: Any) -> Target:
    first = {name: option.default for name, option in target.get("options", {}).items()}
    requires = flags.requires({**first, **fixed})
    run_step = _step(flags, fixed, reads)
    return through_trainer("PolicyLoss", run_step=run_step, requires=requires, **target)


def clip_options(flags: Flags) -> dict[str, Any]:
    return (
        flags.option("actor.eps_clip", [0.1], invalid=[-0.2])
        | flags.option("actor.eps_clip_low_high", ["0.2 0.28"])
        | flags.option("actor.dual_clip", [3.0], invalid=[0.5])
    )


def ppo(flags: Flags) -> Target:
    return _actor(
        flags,
        {},
        ["old_logp", "advantages"],
        claims={
            "loss": Claim(claims.ppo, "README: PPO-clip; the help of --actor.loss_agg_mode"),
            "ppo_clip_ratio": logged(claims.clipped_share),
            "ppo_kl": PPO_KL,
        },
        options=clip_options(flags) | flags.option("actor.loss_agg_mode"),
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
        claims={"loss": Claim(claims.gspo, "PolicyLoss names arXiv 2507.18071")},
        options=clip_options(flags),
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


def _corrected(
    flags: Flags, chosen: Mapping[str, Any], weight: claims.Weight, taken: str = "", **target: Any
) -> Target:
    basis = f"the help of the is_correction flags{taken}"
    return _actor(
        flags,
        {claims.CORRECTION + name: value for name, value in chosen.items()},
        ["old_logp", "advantages", "rollout_logp"],
        claims={"loss": Claim(partial(claims.corrected_ppo, weight), basis)},
        family=WITH_ROLLOUT,
        description="PPO, corrected for the gap between the trainer's and vLLM's log-probs",
        **target,
    )


def ratio_correction(scheme: str, flags: Flags) -> Target:
    weight, chosen = claims.RATIO_SCHEMES[scheme]
    by_type = flags.action(claims.CORRECTION + "type") is not None
    return _corrected(
        flags,
        {"enable": True, "type": scheme} if by_type else chosen,
        weight,
        options=flags.option("actor.eps_clip")
        | flags.option(claims.CORRECTION + "threshold", ["0.8 1.25"], invalid=["2.0 0.5"]),
        covers=[f"is_correction_type={scheme}" if by_type else "is_correction_gating=ratio"],
    )


def gspo_correction(flags: Flags) -> Target:
    by_type = flags.action(claims.CORRECTION + "type") is not None
    scheme = "seq-mask-tis"
    chosen = {"enable": True, "type": scheme} if by_type else claims.RATIO_SCHEMES[scheme][1]
    return _actor(
        flags,
        {"actor.policy_loss_type": "gspo"} | {claims.CORRECTION + k: x for k, x in chosen.items()},
        ["old_logp", "advantages", "rollout_logp"],
        claims={"loss": Claim(claims.corrected_gspo, "the help of the is_correction flags")},
        options=flags.option("actor.eps_clip")
        | flags.option(claims.CORRECTION + "threshold", ["0.8 1.25"]),
        family=WITH_ROLLOUT,
        domain=Domain(equal_parts=True, row_advantages=True),
        description="GSPO, with the rows that lie too far from vLLM's log-probs dropped",
    )


def divergence_correction(gating: str, flags: Flags) -> Target:
    # The defaults, "off" and a band for ratios, are refused or idle with a divergence.
    options = {
        claims.CORRECTION + "level": Option("seq", ["token"]),
        claims.CORRECTION + "threshold": Option(0.05, [0.2], invalid=[-0.1]),
    }
    return _corrected(
        flags,
        {"gating": gating},
        partial(claims.trust_region, claims.DIVERGENCE_GATES[gating]),
        "; taken from its code: the least probability, 1e-6",
        options=flags.option("actor.eps_clip") | options,
        covers=[f"is_correction_gating={gating}"],
    )


def kl_loss(flags: Flags) -> Target:
    estimators = flags.action("algo.kl.estimator").choices
    return _actor(
        flags,
        {"algo.kl.use_loss": True, "algo.kl.init_coef": 1.0},
        ["old_logp", "ref_logp"],
        claims={"loss": claims.KL_LOSS},
        options=flags.option("algo.kl.estimator")
        | flags.option("algo.kl.unbiased_gradient", [True]),
        location=load("models.utils").compute_approx_kl,
        description="The KL term of the actor's loss, with coefficient 1 and zero advantages",
        covers=[f"kl.estimator={name}" for name in estimators],
        topic="KL",
    )


def entropy(flags: Flags) -> Target:
    return _actor(
        flags,
        {"actor.entropy_coef": 1.0},
        ["entropy"],
        claims={"loss": Claim(claims.ENTROPY_BONUS, "the help of --actor.entropy_coef")},
        location=load("trainer.ray.ppo_actor").ActorPPOTrainer.training_step,
        description="The entropy term of the actor's loss, with coefficient 1 and zero advantages",
    )

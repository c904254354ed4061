"""Targets for the KL and entropy terms of the loss, and for the KL penalty on rewards."""

from functools import partial
from typing import Any

from rlparity.adapters.trinity import registries
from rlparity.adapters.trinity.eras import Era
from rlparity.adapters.trinity.experiences import penalised_rewards
from rlparity.adapters.trinity.fields import WITH_EXPERT
from rlparity.adapters.trinity.policy import aggregation_option
from rlparity.adapters.trinity.policy_claims import aggregated
from rlparity.api import Claim, Option, Settings, Target
from rlparity.references import KL, Entropy, Reference, Scaled
from rlparity.references.advantages.kl_in_reward import KLPenalisedReward
from rlparity.references.core.reference import from_code
from rlparity.references.core.tokens import Aggregation
from rlparity.references.policy.expert_mix import OnOwnRows
from rlparity.references.regularisers.kl import RatioWeightedK3

NO_POLICY_LOSS = "the policy loss beside it is 0, since every advantage is"
ESTIMATORS: dict[str, dict[str, Any]] = {
    "k1": {"estimator": "k1"},
    "k2": {"estimator": "k2"},
    "k3": {"estimator": "k3"},
    "low_var_kl": {"estimator": "k3", "cap": from_code(10.0)},
    "abs": {"estimator": "abs"},
}
OFF = Scaled(inner=KL(estimator="k1", aggregation="token_mean"), factor=0.0)


def kl_term(kind: Any, fields: dict[str, Any], s: Settings, mode: Aggregation) -> Reference:
    return Scaled(inner=kind(**fields, aggregation=mode), factor=s["kl_coef"])


def entropy_bonus(s: Settings, mode: Aggregation) -> Reference:
    return Scaled(inner=Entropy(aggregation=mode), factor=-s["entropy_coef"])


def own_entropy_bonus(s: Settings, mode: Aggregation) -> Reference:
    return Scaled(inner=OnOwnRows(inner=Entropy(aggregation=mode)), factor=-s["entropy_coef"])


KL_CLAIMS = {
    **{
        name: Claim(aggregated(partial(kl_term, KL, fields)), "verl's estimator, which it cites")
        for name, fields in ESTIMATORS.items()
    },
    "low_var_kl": Claim(
        aggregated(partial(kl_term, KL, ESTIMATORS["low_var_kl"])),
        "verl's estimator, which it cites; taken from its code: the cap",
        paper=aggregated(partial(kl_term, KL, ESTIMATORS["k3"])),
        convention="k3 is capped at 10, and a token beyond the cap has no gradient.",
    ),
    "corrected_k3": Claim(
        aggregated(partial(kl_term, RatioWeightedK3, {"ratio_cap": from_code(2.0)})),
        "its docstring; taken from its code: the cap",
        paper=aggregated(partial(kl_term, RatioWeightedK3, {})),
        convention="The importance ratio is capped at 2, for stability, so the estimate is biased.",
    ),
    "none": Claim(OFF, "it switches the term off"),
}
ENTROPY_CLAIMS = {
    "default": Claim(aggregated(entropy_bonus), "the caller subtracts it from the loss"),
    "mix": Claim(aggregated(own_entropy_bonus), "the mix trains on entropy only on its own rows"),
    "none": Claim(
        Scaled(inner=Entropy(aggregation="token_mean"), factor=0.0), "it switches the term off"
    ),
}


def kl_target(era: Era, name: str) -> Target:
    function = registries.entry("kl", name)
    options = registries.options(function, {"kl_coef": [0.5]}, {"kl_coef": [-0.1]})
    inputs = {"log_probs": "logp", "ref_log_prob": "ref_logp", "advantages": None}
    # Before 0.6.0 the old log-probs reach the KL only beside a policy loss that takes them.
    policy = "opmd" if name in (*ESTIMATORS, "none") else "ppo"
    if policy == "ppo":
        inputs["old_log_probs"] = "old_logp"
    return Target(
        run_step=partial(era.step, under_test=["kl_loss_fn", name], policy=policy, inputs=inputs),
        claims={"loss": KL_CLAIMS.get(name, Claim())},
        options=options | {"loss_agg_mode": aggregation_option(era)},
        description=f"The KL term of the loss, with kl_loss_fn: {name}.",
        reach="caller",
        location=function,
        stand_ins=(*era.stand_ins, NO_POLICY_LOSS),
        covers=[f"kl/{name}"],
        topic="KL" if name == "k3" else None,
    )


def entropy_target(era: Era, name: str) -> Target:
    function = registries.entry("entropy", name)
    options = registries.options(function, {"entropy_coef": [0.001, 0.01, 1.0]})
    inputs = {"entropy": "entropy", "log_probs": None, "advantages": None}
    # The expert mask reaches the entropy only beside a policy loss that takes it.
    policy = "mix" if name == "mix" else "opmd"
    if policy == "mix":
        inputs |= {"old_log_probs": None, "expert_mask": "expert"}
    under_test = ["entropy_loss_fn", name]
    return Target(
        run_step=partial(era.step, under_test=under_test, policy=policy, inputs=inputs),
        claims={"loss": ENTROPY_CLAIMS.get(name, Claim())},
        options=options | {"loss_agg_mode": aggregation_option(era)},
        family=WITH_EXPERT,
        description=f"The entropy term of the loss, with entropy_loss_fn: {name}.",
        reach="caller",
        location=function,
        stand_ins=(*era.stand_ins, NO_POLICY_LOSS),
        covers=[f"entropy/{name}"],
    )


def penalised(s: Settings) -> Reference | None:
    name = s["kl_penalty_fn"]
    if name == "none":
        return KLPenalisedReward(beta=0.0)
    # Without old log-probs to weigh by, its docstring says, corrected_k3 is k3.
    fields = ESTIMATORS.get("k3" if name == "corrected_k3" else name)
    return None if fields is None else KLPenalisedReward(beta=s["kl_coef"], **fields)


def reward_penalty_target(era: Era) -> Target:
    from trinity.algorithm import KLFn

    default = era.default_algorithm().kl_penalty_fn
    others = [name for name in registries.names("kl") if name != default]
    return Target(
        run=partial(penalised_rewards, spare_arguments=era.spare_arguments),
        claims={
            "rewards": Claim(
                penalised,
                "verl's apply_kl_penalty, which it cites; taken from its code: low_var_kl's cap",
            )
        },
        options={
            "kl_penalty_fn": Option(default, others),
            **registries.options(KLFn, {"kl_coef": [0.5], "adaptive": [True]}),
        },
        description="The KL penalty on token rewards, with a fixed or an adaptive coefficient.",
        reach="caller",
        location=KLFn.apply_kl_penalty_to_reward,
        stand_ins=["the reference model: its log-probs are given"],
    )

"""Targets for the policy losses, the KL and entropy terms, and the advantage functions."""

from collections.abc import Sequence
from functools import partial

from rlparity.adapters.declaring import apart_from, varying
from rlparity.adapters.trinity.claims import penalties as claims
from rlparity.adapters.trinity.claims.advantages import (
    ESTIMATORS,
    OUTCOMES,
    RANK_PENALTY,
    UNKNOWN,
    rank_penalty_claim,
)
from rlparity.adapters.trinity.claims.policy import AGGREGATIONS, LOGGED, LOSSES, Loss
from rlparity.adapters.trinity.drivers import registries
from rlparity.adapters.trinity.drivers.callers import bare_loss
from rlparity.adapters.trinity.drivers.experiences import in_pipeline, in_trainer, penalised_rewards
from rlparity.adapters.trinity.drivers.fields import UNTIED, WITH_EXPERT
from rlparity.adapters.trinity.eras import Era
from rlparity.api import Claim, Domain, Option, Target, Twin
from rlparity.families import GROUPS, TOKENS

FIELDS = {
    "old_logprob": ("old_log_probs", "old_logp"),
    "ref_logprob": ("ref_log_prob", "ref_logp"),
    "advantages": ("advantages", "advantages"),
    "expert_mask": ("expert_mask", "expert"),
}
"""By a loss's parameter: its key in the trainer's batch, and the field of ours that fills it."""
ALWAYS_GIVEN = {"action_mask", "step", "prompts", "responses", "attention_mask"}
FIELDS |= {key: (key, field) for key, field in list(FIELDS.values())}
TWINS = {
    "ppo": [
        Twin(
            "REINFORCE (opmd with tau 0)",
            partial(bare_loss, "opmd", {"tau": 0.0}),
            compares="gradient",
            when=lambda settings: bool(settings["fallback_to_policy_gradient"]),
        )
    ],
    "gspo": [Twin("ppo", partial(bare_loss, "ppo", {"clip_range": 0.2}), on_policy=True)],
}


def aggregation_option(era: Era, left_out: Sequence[str] = ()) -> Option:
    """`algorithm.loss_agg_mode`, which its config describes as the mode of all the losses."""
    modes = [mode for mode in AGGREGATIONS if mode not in left_out]
    return varying(era.default_algorithm().loss_agg_mode, modes, ["mean"])


def _chosen(era: Era, **names: str) -> dict[str, str]:
    return apart_from(vars(era.default_algorithm()), names)


def why_left_out(name: str) -> str | None:
    if name in LOSSES:
        return None
    try:
        parameters = registries.entry("policy", name)._select_keys
    except (ImportError, AttributeError):
        return None  # Its builder fails too, and is reported as an error.
    unknown = sorted(set(parameters) - set(FIELDS) - ALWAYS_GIVEN)
    return f"it takes {', '.join(unknown)}, which no case provides" if unknown else None


def policy_target(era: Era, name: str) -> Target:
    function, loss = registries.entry("policy", name), LOSSES.get(name, Loss())
    options = registries.options(function, loss.values, loss.invalid)
    if "loss_agg_mode" in options:
        options["loss_agg_mode"] = aggregation_option(era, loss.modes_left_out)
    inputs = {"log_probs": "logp"} | dict(FIELDS[p] for p in function._select_keys if p in FIELDS)
    return Target(
        run_step=partial(era.step, under_test=["policy_loss_fn", name], policy=name, inputs=inputs),
        claims={"loss": loss.claim, **LOGGED.get(name, {})},
        options=options,
        family=WITH_EXPERT if "expert_mask" in inputs else loss.family or TOKENS,
        domain=loss.domain,
        twins=TWINS.get(name, ()),
        description=loss.description,
        reach="caller",
        location=function,
        stand_ins=(*era.stand_ins, *loss.stand_ins),
        requires=_chosen(era, policy_loss_fn=name),
        covers=[f"policy/{name}"],
        topic=loss.topic,
    )


NO_POLICY_LOSS = "the policy loss beside it is 0, since every advantage is"


def kl_target(era: Era, name: str) -> Target:
    function = registries.entry("kl", name)
    options = registries.options(function, {"kl_coef": [0.5]}, {"kl_coef": [-0.1]})
    inputs = {"log_probs": "logp", "ref_log_prob": "ref_logp", "advantages": None}
    # Before 0.6.0 the old log-probs reach the KL only beside a policy loss that takes them.
    policy = "opmd" if name in (*claims.ESTIMATORS, "none") else "ppo"
    if policy == "ppo":
        inputs["old_log_probs"] = "old_logp"
    return Target(
        run_step=partial(era.step, under_test=["kl_loss_fn", name], policy=policy, inputs=inputs),
        claims={"loss": claims.KL_CLAIMS.get(name, Claim())},
        options=options | {"loss_agg_mode": aggregation_option(era)},
        description=f"The KL term of the loss, with kl_loss_fn: {name}.",
        reach="caller",
        location=function,
        stand_ins=(*era.stand_ins, NO_POLICY_LOSS),
        requires=_chosen(era, kl_loss_fn=name),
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
        claims={"loss": claims.ENTROPY_CLAIMS.get(name, Claim())},
        options=options | {"loss_agg_mode": aggregation_option(era)},
        family=WITH_EXPERT,
        description=f"The entropy term of the loss, with entropy_loss_fn: {name}.",
        reach="caller",
        location=function,
        stand_ins=(*era.stand_ins, NO_POLICY_LOSS),
        requires=_chosen(era, entropy_loss_fn=name),
        covers=[f"entropy/{name}"],
    )


def reward_penalty_target(era: Era) -> Target:
    from trinity.algorithm import KLFn

    return Target(
        run=partial(penalised_rewards, spare_arguments=era.spare_arguments),
        claims={
            "rewards": Claim(
                claims.penalised,
                "verl's apply_kl_penalty, which it cites; taken from its code: low_var_kl's cap",
            )
        },
        options={
            "kl_penalty_fn": varying(era.default_algorithm().kl_penalty_fn, registries.names("kl")),
            **registries.options(KLFn, {"kl_coef": [0.5], "adaptive": [True]}),
        },
        description="The KL penalty on token rewards, with a fixed or an adaptive coefficient.",
        reach="caller",
        location=KLFn.apply_kl_penalty_to_reward,
        stand_ins=["the reference model: its log-probs are given"],
    )


def advantage_target(era: Era, name: str) -> Target:
    function, known = registries.entry("advantage", name), ESTIMATORS.get(name, UNKNOWN)
    computed = known.computed if function.compute_in_trainer() else {}
    if function.compute_in_trainer():
        run = partial(
            in_trainer,
            name=name,
            inputs=known.inputs,
            computed=computed,
            outputs=list(known.claims),
            spare_arguments=era.spare_arguments,
        )
    else:
        run = partial(in_pipeline, name=name, inputs=known.inputs)
    options = registries.options(function, known.values, known.invalid)
    return Target(
        run=run,
        claims=known.claims,
        options={key: option for key, option in options.items() if key not in known.elsewhere},
        family=known.family,
        domain=Domain(max_width=300, max_rows=64),
        exempt=known.exempt,
        description=known.description,
        reach="caller",
        location=function,
        stand_ins=[f"the trainer's {key}, which is given" for key in computed],
        requires=_chosen(era, advantage_fn=name),
        covers=[f"advantage/{name}"],
        topic="GRPO advantage" if name == "grpo" else None,
    )


def rank_penalty_target() -> Target:
    function = registries.entry("advantage", "grpo")
    inputs = OUTCOMES | {"logprobs": "old_logp"}
    return Target(
        run=partial(in_pipeline, name="grpo", inputs=inputs, rank_penalty=RANK_PENALTY),
        claims={"advantages": rank_penalty_claim(function.default_args()["epsilon"])},
        family=UNTIED,
        # Ranks need a group, and Trinity ranks by the mean over tool output too.
        domain=Domain(padding="right", holes=False, empty_rows=False, min_group=2, max_rows=64),
        exempt={"ties": "the penalty is meant to tell equal rewards apart"},
        description=f"GRPO with bias correction (rank_penalty {RANK_PENALTY}), on single turns.",
        reach="caller",
        location=function,
        requires={"advantage_fn": "grpo", "rank_penalty": RANK_PENALTY},
        covers=["advantage/grpo"],
    )


def balanced_drop_target() -> Target:
    return Target(
        run=partial(in_pipeline, name="rec", inputs=OUTCOMES, drop="balance"),
        claims={"advantages": Claim()},
        family=GROUPS,
        domain=Domain(max_width=300, max_rows=64),
        exempt={"order": "it draws the rows to drop at random"},
        description="REC with drop: balance, which drops negative rows at random.",
        reach="caller",
        location=registries.entry("advantage", "rec"),
        stand_ins=["the random generator is seeded before each call"],
        requires={"advantage_fn": "rec", "drop": "balance"},
        covers=["advantage/rec"],
    )

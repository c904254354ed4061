"""Advantages from rewards, through each trainer's own scoring of completions."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rlparity.adapters.trl.configs import Algorithm
from rlparity.adapters.trl.online import scored_advantages
from rlparity.adapters.trl.policy import SCORING_STAND_INS
from rlparity.api import Claim, Domain, Settings, Target
from rlparity.families import GROUPS
from rlparity.families.group_fields import REWARDS
from rlparity.references import GRPOAdvantage, Reference, RLOOAdvantage
from rlparity.references.advantages.group_relative import DecoupledAdvantage
from rlparity.references.advantages.kl_in_reward import SequenceKLPenalty
from rlparity.references.advantages.normalisers import StandardisedRows
from rlparity.references.core.reference import from_code

EPS = from_code(1e-4)
# TRL keeps rewards in float32, and samples each prompt the same number of times.
PROMPT_GROUPS = Domain(groups="equal", min_group=2, dtype="float32")


def _target(
    algorithm: Algorithm,
    fixed: Mapping[str, Any],
    formula: Callable[[Settings], Reference],
    two_rewards: bool = False,
    **target: Any,
) -> Target:
    return Target(
        run=partial(
            scored_advantages,
            algorithm=algorithm.name,
            fixed=dict(fixed),
            returns=algorithm.log_prob_results,
            two_rewards=two_rewards,
        ),
        claims={
            "advantages": Claim(
                formula, f"the docstring of {algorithm.name}Config; taken from its code: eps"
            )
        },
        family=GROUPS.having(replace(REWARDS, name="second_rewards")) if two_rewards else GROUPS,
        reach="caller",
        location=algorithm.trainer._generate_and_score_completions,
        stand_ins=[*SCORING_STAND_INS, "the reward functions, which return the given rewards"],
        **{"domain": PROMPT_GROUPS, **target},
    )


def _scaled(settings: Settings) -> Reference:
    if settings["scale_rewards"] == "none":
        return GRPOAdvantage(std=None)
    return GRPOAdvantage(std="sample", eps=EPS, std_over=settings["scale_rewards"])


def grpo(algorithm: Algorithm) -> Target:
    return _target(
        algorithm,
        {},
        _scaled,
        options=algorithm.option("scale_rewards", ["group", "batch", "none"], invalid=["row"]),
        description="GRPOTrainer's advantages, from one reward function",
        covers=["GRPOTrainer"],
        topic="GRPO advantage",
    )


def _decoupled(settings: Settings) -> Reference:
    first, second = map(float, (settings["reward_weights"] or "1 1").split())
    each = GRPOAdvantage(std="sample", eps=EPS)
    summed = DecoupledAdvantage(each=each, first_weight=first, second_weight=second)
    return StandardisedRows(inner=summed, eps=EPS)


def normalize_then_sum(algorithm: Algorithm) -> Target:
    return _target(
        algorithm,
        {"multi_objective_aggregation": "normalize_then_sum"},
        _decoupled,
        two_rewards=True,
        options=algorithm.option("reward_weights", ["1 0.25"]),
        description="GDPO: two reward functions, each normalised within its group",
    )


def _leave_one_out(settings: Settings) -> Reference:
    clip = settings["reward_clip_range"]
    advantage: Reference = SequenceKLPenalty(
        inner=RLOOAdvantage(), beta=settings["beta"], reward_clip=clip and float(clip.split()[1])
    )
    if settings["normalize_advantages"]:
        return StandardisedRows(inner=advantage, eps=EPS)
    return advantage


def rloo(algorithm: Algorithm) -> Target:
    return _target(
        algorithm,
        {"mask_truncated_completions": True},
        _leave_one_out,
        options=algorithm.option("beta", [0.0], invalid=[-0.05])
        | algorithm.option("normalize_advantages", [True])
        | algorithm.option("reward_clip_range", ["-1 1"], invalid=["1 -1"]),
        domain=replace(PROMPT_GROUPS, padding="right", holes=False),
        description="RLOOTrainer's advantages, with the KL penalty in the reward",
        covers=["RLOOTrainer"],
    )

"""Advantages from rewards, through each trainer's own scoring of completions."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rlparity.adapters.declaring import of_advantages
from rlparity.adapters.trl import claims
from rlparity.adapters.trl.drivers.configs import Algorithm
from rlparity.adapters.trl.drivers.grpo_trainer import scored_advantages
from rlparity.adapters.trl.targets.policy import FINITE_FILLER, SCORING_STAND_INS
from rlparity.api import Domain, Target
from rlparity.families import GROUPS, Field
from rlparity.families.group_fields import REWARDS

# TRL keeps rewards in float32, and samples each prompt the same number of times.
PROMPT_GROUPS = Domain(groups="equal", min_group=2, dtype="float32")
TWO_REWARDS = GROUPS.having(replace(REWARDS, name="second_rewards"))


def _target(
    algorithm: Algorithm,
    fixed: Mapping[str, Any],
    formula: claims.Formula,
    two_rewards: bool = False,
    some_unscored: bool = False,
    **target: Any,
) -> Target:
    return Target(
        run=partial(
            scored_advantages,
            algorithm=algorithm.name,
            fixed=dict(fixed),
            returns=algorithm.log_prob_results,
            two_rewards=two_rewards,
            some_unscored=some_unscored,
        ),
        claims=of_advantages(
            formula, f"the docstring of {algorithm.name}Config; taken from its code: eps"
        ),
        reach="caller",
        requires=algorithm.requires(fixed, {}),
        out_of_reach=FINITE_FILLER,
        location=algorithm.trainer._generate_and_score_completions,
        stand_ins=[*SCORING_STAND_INS, "the reward functions, which return the given rewards"],
        **{"domain": PROMPT_GROUPS, "family": GROUPS, **target},
    )


def grpo(algorithm: Algorithm) -> Target:
    return _target(
        algorithm,
        {},
        claims.grpo_advantage,
        options=algorithm.option("scale_rewards", ["group", "batch", "none"], invalid=["row"]),
        description="GRPOTrainer's advantages, from one reward function",
        covers=["GRPOTrainer"],
        topic="GRPO advantage",
    )


def unscored(algorithm: Algorithm) -> Target:
    scored = Field("scored", lambda draw: draw.chance(0.75, draw.recipe.rows), axis="row")
    return _target(
        algorithm,
        {},
        claims.among_scored,
        some_unscored=True,
        family=GROUPS.having(scored),
        options=algorithm.option("scale_rewards", ["group", "batch", "none"]),
        exempt={"ties": "`trl/advantage/grpo` holds the same code to it"},
        description="GRPOTrainer's advantages, where the reward function gives some rows None",
    )


def normalize_then_sum(algorithm: Algorithm) -> Target:
    return _target(
        algorithm,
        {"multi_objective_aggregation": "normalize_then_sum"},
        claims.decoupled_advantage,
        two_rewards=True,
        family=TWO_REWARDS,
        options=algorithm.option("reward_weights", ["1 0.25"]),
        description="GDPO: two reward functions, each normalised within its group",
    )


def rloo(algorithm: Algorithm) -> Target:
    return _target(
        algorithm,
        {"mask_truncated_completions": True},
        claims.leave_one_out,
        options=algorithm.option("beta", [0.0], invalid=[-0.05])
        | algorithm.option("normalize_advantages", [True])
        | algorithm.option("reward_clip_range", ["-1 1"], invalid=["1 -1"]),
        domain=replace(PROMPT_GROUPS, padding="right", holes=False),
        description="RLOOTrainer's advantages, with the KL penalty in the reward",
        covers=["RLOOTrainer"],
    )


def weighted(algorithm: Algorithm) -> Target:
    """The baseline is the plainest, since other targets vary it."""
    is_grpo = algorithm.name == "GRPO"
    return _target(
        algorithm,
        {"scale_rewards": "none"} if is_grpo else {"beta": 0.0},
        partial(claims.of_two_rewards, not is_grpo),
        two_rewards=True,
        family=TWO_REWARDS,
        options=algorithm.option("reward_weights", ["2 0.25"]),
        exempt={"ties": "equal first rewards are no tie where the second differ"},
        description=f"{algorithm.name}Trainer's advantages, from the sum of two reward functions",
        covers=[f"{algorithm.name}Trainer"],
    )

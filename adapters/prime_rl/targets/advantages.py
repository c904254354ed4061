"""The orchestrator's advantages in a release, as targets."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from rlparity.adapters.declaring import of_advantages
from rlparity.adapters.prime_rl import claims
from rlparity.adapters.prime_rl.drivers import advantages as drivers
from rlparity.adapters.prime_rl.drivers.options import options_of
from rlparity.api import Catalogue, Claim, Domain, Target
from rlparity.families import GROUPS, Field

PREFIX = "prime-rl/advantage"
GIVEN_ROLLOUTS = "rollouts that hold the given rewards and counts"
REWARDS_ONLY = Domain(padding="none", max_width=1)
WITH_LENGTHS = Domain(empty_rows=False, max_width=drivers.MAX_SEQ_LEN)
PENALISED = {"ties": "the penalty is meant to tell equal rewards apart"}


def advantage_catalogue() -> Catalogue:
    if find_spec("prime_rl.orchestrator.algo") is None:
        return function_catalogue()
    try:
        from prime_rl.orchestrator.algo import ALGORITHM_CLASSES
    except Exception:
        # Building this target raises the same error, which then leaves the losses alone.
        return Catalogue(targets={f"{PREFIX}/grpo": partial(algorithm_target, "grpo")})
    targets: dict[str, Callable[[], Target]] = {}
    left_out = {}
    for name, algorithm in ALGORITHM_CLASSES.items():
        if algorithm.action_loss_type == "rl":
            targets[f"{PREFIX}/{name}"] = partial(algorithm_target, name)
        else:
            loss = f"prime-rl/loss/{algorithm.action_loss_type}"
            left_out[name] = f"it assigns no advantage; the loss that it trains with is {loss}"
    targets[f"{PREFIX}/grpo/length_penalty"] = cost_penalty_target
    return Catalogue(targets=targets, registered=list(ALGORITHM_CLASSES), left_out=left_out)


# What differs from an algorithm that reads rewards alone and gets the laws alone.
ALGORITHMS: dict[str, dict[str, Any]] = {
    "grpo": {"claim": claims.CENTRED, "topic": "GRPO advantage"},
    "echo": {"claim": claims.CENTRED},
    "max_rl": {
        "claim": claims.MAX_RL,
        # Its docstring assumes rewards that are not negative.
        "family": GROUPS.having(
            replace(
                GROUPS.by_name["rewards"],
                draw=lambda draw: GROUPS.by_name["rewards"].draw(draw).abs(),
                bounds=(0.0, None),
            )
        ),
    },
    "rae": {
        "claim": claims.running_baseline,
        "run": drivers.one_agent_a_group,
        "exempt": dict.fromkeys(
            ("order", "ties"), "its baseline is a moving average over rollouts in order of arrival"
        ),
    },
    "hierarchical_grpo": {"claim": claims.CENTRED, "run": drivers.solvers_and_proposers},
}


def algorithm_target(name: str) -> Target:
    from prime_rl.configs.algorithm import AlgoConfig
    from prime_rl.orchestrator.algo import ALGORITHM_CLASSES

    algorithm = ALGORITHM_CLASSES[name]
    fields: dict[str, Any] = {"run": partial(drivers.rewards_alone, name), "family": GROUPS}
    fields |= ALGORITHMS.get(name, {})
    claim = Claim(fields.pop("claim", None), f"the docstring of {algorithm.__name__}")
    return Target(
        claims={"advantages": claim},
        options=options_of(drivers.config_class(AlgoConfig, name)),
        domain=REWARDS_ONLY,
        description=f"The advantages of {algorithm.__name__}",
        location=algorithm.score_group,
        stand_ins=[GIVEN_ROLLOUTS],
        covers=[name],
        **fields,
    )


def cost_penalty_target() -> Target:
    from prime_rl.configs.algorithm import LinearLengthPenaltyConfig
    from prime_rl.orchestrator.algo import GRPOAlgorithm

    def count(name: str, most: int) -> Field:
        return Field(name, lambda draw: 1 + (most * draw.uniform(draw.recipe.rows)).long(), "row")

    return Target(
        run=drivers.with_costs,
        claims=of_advantages(claims.cost_penalised, "the fields of LinearLengthPenaltyConfig"),
        options=options_of(LinearLengthPenaltyConfig),
        family=GROUPS.having(count("input_tokens", 500), count("turns", 4)),
        domain=WITH_LENGTHS,
        exempt=PENALISED,
        description="GRPOAlgorithm with the linear length penalty",
        location=GRPOAlgorithm.score_group,
        stand_ins=[GIVEN_ROLLOUTS],
        covers=["grpo"],
    )


def function_catalogue() -> Catalogue:
    """Before v0.7.0 there is one advantage function."""
    targets: dict[str, Callable[[], Target]] = {f"{PREFIX}/grpo": function_target}
    if hasattr(importlib.import_module(configs_module()), "LinearLengthPenaltyConfig"):
        targets[f"{PREFIX}/grpo/length_penalty"] = length_penalty_target
    return Catalogue(targets=targets, registered=["default_advantage_fn"])


def configs_module() -> str:
    oldest = "prime_rl.orchestrator.config"
    return oldest if find_spec(oldest) else "prime_rl.configs.orchestrator"


def function_target() -> Target:
    from prime_rl.orchestrator import advantage

    configs = importlib.import_module(configs_module())
    config = getattr(configs, "DefaultAdvantageConfig", configs.AdvantageConfig)
    run, domain = partial(drivers.raw_rollouts, False), WITH_LENGTHS
    if not hasattr(advantage, "assign_advantages"):
        run = partial(drivers.flat_lists, configs.__name__, config.__name__)
        domain = replace(domain, groups="equal")
    return Target(
        run=run,
        claims=of_advantages(claims.baseline_claim, "its docstring, and its config's"),
        options=options_of(config),
        family=GROUPS,
        domain=domain,
        description="The default advantage: the reward minus its group's baseline",
        location=advantage.default_advantage_fn,
        stand_ins=[GIVEN_ROLLOUTS],
        covers=["default_advantage_fn"],
        topic="GRPO advantage",
    )


def length_penalty_target() -> Target:
    from prime_rl.configs.orchestrator import LinearLengthPenaltyConfig

    return replace(
        function_target(),
        run=partial(drivers.raw_rollouts, True),
        claims=of_advantages(claims.length_penalised, "the fields of LinearLengthPenaltyConfig"),
        options=options_of(LinearLengthPenaltyConfig),
        exempt=PENALISED,
        description="The default advantage with the linear length penalty",
        topic=None,
    )

"""Targets for the registered advantage estimators, through the trainer's `compute_advantage`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from torch import Tensor

from rlparity.adapters.declaring import apart_from
from rlparity.adapters.verl.claims import advantages as claims
from rlparity.adapters.verl.drivers import shipped, trainer
from rlparity.api import Claim, Domain, Outputs, Target, Twin
from rlparity.families import GROUPS, TOKENS, Draw, Family, Field
from rlparity.families.group_fields import draw_rewards

BY_STD: shipped.Varied = {"norm_adv_by_std_in_grpo": (True, False)}
# These estimators loop over columns in Python.
NARROW = Domain(max_width=200)
BY_POSITION = {"ties": "its baseline belongs to a position, and not to a group's rewards"}


def _draw_sum_of_squares(draw: Draw) -> Tensor:
    """Σπ² of a policy that gives the sampled token its `old_logp`."""
    sampled = draw.tensors["old_logp"].exp()
    return sampled**2 + (1 - sampled) ** 2 * draw.uniform(*draw.slots)


WITH_SQUARES = GROUPS.having(
    Field("sum_pi_squared", _draw_sum_of_squares, filler=(0.0, 1.0), bounds=(0.0, 1.0))
)


@dataclass(frozen=True, kw_only=True)
class Estimator:
    description: str
    driver: Callable[..., Outputs] = trainer.group_advantage
    varied: shipped.Varied = field(default_factory=dict)
    family: Family = GROUPS
    domain: Domain | None = None
    twin: str | None = None
    exempt: Mapping[str, str] = field(default_factory=dict)


ESTIMATORS = {
    "gae": Estimator(
        description="GAE, whitened over the batch",
        driver=trainer.critic_advantage,
        varied={"gamma": (0.9,), "lam": (0.95, 0.0)},
        family=TOKENS,
        domain=NARROW,
    ),
    "grpo": Estimator(description="GRPO's group-relative advantage", varied=BY_STD),
    "grpo_vectorized": Estimator(description="GRPO without a loop", varied=BY_STD, twin="grpo"),
    "grpo_passk": Estimator(
        description="Pass@k: only a group's best response has an advantage",
        varied=BY_STD,
        domain=Domain(min_group=2),
    ),
    "gdpo": Estimator(
        description="GDPO, on two kinds of reward",
        driver=trainer.two_reward_advantage,
        varied={"gdpo_reward_weights": ("[2.0, 0.5]",)},
        family=GROUPS.having(Field("second_rewards", draw_rewards, axis="row")),
    ),
    "rloo": Estimator(description="The leave-one-out baseline"),
    "rloo_vectorized": Estimator(description="RLOO without a loop", twin="rloo"),
    "opo": Estimator(description="OPO's length-weighted baseline"),
    "gpg": Estimator(
        description="GPG's centred reward, rescaled for the groups that give no gradient"
    ),
    "remax": Estimator(
        description="ReMax's greedy baseline",
        driver=trainer.greedy_baseline_advantage,
        family=GROUPS.having(Field("greedy_rewards", draw_rewards, axis="row")),
        exempt={"ties": "it has no groups"},
    ),
    "reinforce_plus_plus": Estimator(
        description="REINFORCE++: the discounted return, whitened over the batch",
        driver=trainer.return_advantage,
        varied={"gamma": (0.9,)},
        family=TOKENS,
        domain=NARROW,
    ),
    "reinforce_plus_plus_baseline": Estimator(
        description="REINFORCE++ with the group's mean as a baseline"
    ),
    "optimal_token_baseline": Estimator(
        description="A baseline for each position, for responses of one turn",
        driver=trainer.token_baseline_advantage,
        family=WITH_SQUARES,
        exempt=BY_POSITION,
        domain=Domain(padding="right", holes=False),
        twin="tir_optimal_token_baseline",
    ),
    "tir_optimal_token_baseline": Estimator(
        description="A baseline for each position, for responses with tool output",
        driver=trainer.token_baseline_advantage,
        family=WITH_SQUARES,
        exempt=BY_POSITION,
    ),
}
UNKNOWN = Estimator(
    description="A registered advantage estimator with no claim",
    varied={**BY_STD, "gamma": (0.9,)},
    domain=Domain(padding="right"),
)


def advantage_target(name: str) -> Target:
    from verl.trainer.config import AlgoConfig
    from verl.trainer.ppo.core_algos import get_adv_estimator_fn

    estimator = ESTIMATORS.get(name, UNKNOWN)
    # A few settings have a default only in the config's class.
    defaults = vars(AlgoConfig()) | shipped.section("algorithm")
    twin = estimator.twin
    return Target(
        run=partial(estimator.driver, name),
        claims=claims.ADVANTAGES.get(name, {"advantages": Claim()}),
        options=shipped.options(defaults, estimator.varied),
        family=estimator.family,
        domain=estimator.domain,
        twins=[Twin(twin, partial(estimator.driver, twin))] if twin else [],
        exempt=estimator.exempt,
        description=estimator.description,
        reach="caller",
        location=get_adv_estimator_fn(name),
        stand_ins=[trainer.REWARD_STAND_IN],
        requires=apart_from(defaults, {"adv_estimator": name}),
        covers=[f"advantage/{name}"],
        topic="GRPO advantage" if name == "grpo" else None,
    )

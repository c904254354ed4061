"""Targets for the registered advantage estimators, through the trainer's `compute_advantage`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor

from rlparity.adapters.verl import shipped, trainer
from rlparity.api import Claim, Domain, Outputs, Settings, Target, Twin
from rlparity.families import GROUPS, TOKENS, Draw, Family, Field
from rlparity.families.group_fields import draw_rewards
from rlparity.references import (
    GAE,
    DiscountedReturn,
    GRPOAdvantage,
    Reference,
    RLOOAdvantage,
    Whitened,
)
from rlparity.references.advantages.baselines import (
    OPOAdvantage,
    OptimalTokenBaseline,
    ReMaxAdvantage,
)
from rlparity.references.advantages.group_relative import (
    DecoupledAdvantage,
    GPGAdvantage,
    PassAtKAdvantage,
)
from rlparity.references.core.reference import from_code

EPS = from_code(1e-6)
Claims = dict[str, Claim]
BY_STD: shipped.Varied = {"norm_adv_by_std_in_grpo": (True, False)}
# These estimators loop over columns in Python.
NARROW = Domain(max_width=200)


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
    claims: Mapping[str, Claim]
    driver: Callable[..., Outputs] = trainer.group_advantage
    varied: shipped.Varied = field(default_factory=dict)
    family: Family = GROUPS
    domain: Domain | None = None
    twin: str | None = None
    exempt: Mapping[str, str] = field(default_factory=dict)


def _advantages(*reference: Any, **details: Any) -> Claims:
    return {"advantages": Claim(*reference, **details)}


def _keeping_lone_rewards(
    formula: Callable[[Any, Settings], Reference], basis: str, also_taken: str = ""
) -> Claims:
    """No paper defines a group of one; utils/groupwise.py states what verl gives it."""
    return _advantages(
        partial(formula, from_code("reward")),
        basis=f"{basis}; taken from its code: what a group of one gets{also_taken}",
        paper=partial(formula, "zero"),
        convention="A group of one keeps its reward, as if its mean were 0 and its std 1.",
    )


def _std(settings: Settings) -> dict[str, Any]:
    return {"std": "sample" if settings["norm_adv_by_std_in_grpo"] else None, "eps": EPS}


def _whitened(inner: Reference) -> Whitened:
    return Whitened(inner=inner, eps=from_code(1e-8))


def _gae(settings: Settings, **conventions: Any) -> GAE:
    return GAE(gamma=settings["gamma"], lam=settings["lam"], **conventions)


def _gdpo(singleton: Any, settings: Settings) -> Whitened:
    first, second = json.loads(settings["gdpo_reward_weights"] or "[1.0, 1.0]")
    each = GRPOAdvantage(std="sample", eps=EPS, singleton=singleton)
    return _whitened(DecoupledAdvantage(each=each, first_weight=first, second_weight=second))


GRPO = _keeping_lone_rewards(
    lambda singleton, s: GRPOAdvantage(**_std(s), singleton=singleton),
    "its docstring, on norm_adv_by_std_in_grpo",
    ", and eps",
)
RLOO = _keeping_lone_rewards(
    lambda singleton, _: RLOOAdvantage(singleton=singleton), "its docstring names arXiv 2402.14740"
)
TOKEN_BASELINE = _advantages(OptimalTokenBaseline(eps=1e-8), basis="docs/algo/otb.md")

ESTIMATORS = {
    "gae": Estimator(
        description="GAE, whitened over the batch",
        claims={
            "advantages": Claim(
                lambda s: _whitened(_gae(s)),
                basis="its docstring names arXiv 1506.02438 and TRL's PPO, which whitens; "
                "taken from its code: the whitening's eps",
                paper=_gae,
                convention="The advantages are whitened over the batch's valid tokens.",
            ),
            "returns": Claim(partial(_gae, gives="returns"), basis="its docstring"),
        },
        driver=trainer.critic_advantage,
        varied={"gamma": (0.9,), "lam": (0.95, 0.0)},
        family=TOKENS,
        domain=NARROW,
    ),
    "grpo": Estimator(description="GRPO's group-relative advantage", claims=GRPO, varied=BY_STD),
    "grpo_vectorized": Estimator(
        description="GRPO without a loop", claims=GRPO, varied=BY_STD, twin="grpo"
    ),
    "grpo_passk": Estimator(
        description="Pass@k: only a group's best response has an advantage",
        claims=_advantages(
            lambda s: PassAtKAdvantage(**_std(s)),
            basis="its docstring names arXiv 2503.19595; taken from its code: eps",
        ),
        varied=BY_STD,
        domain=Domain(min_group=2),
    ),
    "gdpo": Estimator(
        description="GDPO, on two kinds of reward",
        claims=_keeping_lone_rewards(_gdpo, "its docstring gives the three steps", ", and eps"),
        driver=trainer.two_reward_advantage,
        varied={"gdpo_reward_weights": ("[2.0, 0.5]",)},
        family=GROUPS.having(Field("second_rewards", draw_rewards, axis="row")),
    ),
    "rloo": Estimator(description="The leave-one-out baseline", claims=RLOO),
    "rloo_vectorized": Estimator(description="RLOO without a loop", claims=RLOO, twin="rloo"),
    "opo": Estimator(
        description="OPO's length-weighted baseline",
        claims=_keeping_lone_rewards(
            lambda singleton, _: OPOAdvantage(singleton=singleton), "docs/algo/opo.md"
        ),
    ),
    "gpg": Estimator(
        description="GPG's centred reward, rescaled for the groups that give no gradient",
        claims=_keeping_lone_rewards(
            lambda singleton, _: GPGAdvantage(singleton=singleton),
            "docs/algo/gpg.md names arXiv 2504.02546",
        ),
    ),
    "remax": Estimator(
        description="ReMax's greedy baseline",
        claims=_advantages(ReMaxAdvantage(), basis="its docstring names arXiv 2310.10505"),
        driver=trainer.greedy_baseline_advantage,
        family=GROUPS.having(Field("greedy_rewards", draw_rewards, axis="row")),
        exempt={"ties": "it has no groups"},
    ),
    "reinforce_plus_plus": Estimator(
        description="REINFORCE++: the discounted return, whitened over the batch",
        claims={
            "advantages": Claim(
                lambda s: _whitened(DiscountedReturn(gamma=s["gamma"])),
                basis="its docstring names arXiv 2501.03262; "
                "taken from its code: the whitening's eps",
            ),
            "returns": Claim(lambda s: DiscountedReturn(gamma=s["gamma"]), basis="its docstring"),
        },
        driver=trainer.return_advantage,
        varied={"gamma": (0.9,)},
        family=TOKENS,
        domain=NARROW,
    ),
    "reinforce_plus_plus_baseline": Estimator(
        description="REINFORCE++ with the group's mean as a baseline",
        claims=_keeping_lone_rewards(
            lambda singleton, _: _whitened(GRPOAdvantage(std=None, singleton=singleton)),
            "its docstring names arXiv 2501.03262",
            ", and the whitening's eps",
        ),
    ),
    "optimal_token_baseline": Estimator(
        description="A baseline for each position, for responses of one turn",
        claims=TOKEN_BASELINE,
        driver=trainer.token_baseline_advantage,
        family=WITH_SQUARES,
        exempt={"ties": "its baseline belongs to a position, and not to a group's rewards"},
        domain=Domain(padding="right", holes=False),
        twin="tir_optimal_token_baseline",
    ),
    "tir_optimal_token_baseline": Estimator(
        description="A baseline for each position, for responses with tool output",
        claims=TOKEN_BASELINE,
        driver=trainer.token_baseline_advantage,
        family=WITH_SQUARES,
        exempt={"ties": "its baseline belongs to a position, and not to a group's rewards"},
    ),
}
UNKNOWN = Estimator(
    description="A registered advantage estimator with no claim",
    claims=_advantages(),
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
        claims=estimator.claims,
        options=shipped.options(defaults, estimator.varied),
        family=estimator.family,
        domain=estimator.domain,
        twins=[Twin(twin, partial(estimator.driver, twin))] if twin else [],
        exempt=estimator.exempt,
        description=estimator.description,
        reach="caller",
        location=get_adv_estimator_fn(name),
        stand_ins=[trainer.REWARD_STAND_IN],
        covers=[f"advantage/{name}"],
        topic="GRPO advantage" if name == "grpo" else None,
    )

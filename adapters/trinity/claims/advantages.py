"""What each advantage function should equal, and what it is fed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rlparity.adapters.declaring import of_advantages
from rlparity.adapters.trinity.drivers.fields import STEPS, UNTIED, WITH_GREEDY, WITH_SIGNAL
from rlparity.adapters.trinity.drivers.registries import Values
from rlparity.api import Claim, Settings
from rlparity.families import GROUPS, TOKENS, Family
from rlparity.references import (
    GAE,
    DiscountedReturn,
    GRPOAdvantage,
    Reference,
    RLOOAdvantage,
    Scaled,
    Whitened,
    from_code,
)
from rlparity.references.advantages import baselines
from rlparity.references.advantages.distillation import JSDAdvantage, ReverseKLAdvantage
from rlparity.references.advantages.entropy_filters import ClipB, ClipV
from rlparity.references.advantages.group_relative import RankPenalised
from rlparity.references.advantages.multi_turn import GiGPO, StepWiseAdvantage
from rlparity.references.advantages.normalisers import SkippingFlatGroups
from rlparity.references.core.groups import Singleton

OUTCOMES = {"task": "group", "reward": "rewards"}
MULTI_STEP = OUTCOMES | {"run": "run", "step": "turn"}
TOKEN_REWARDS = {"token_level_reward": "token_rewards"}
TEACHER = {"reward": "rewards", "teacher_logprobs": "ref_logp"}
STUDENT = {"old_log_probs": "old_logp"}


@dataclass(frozen=True)
class Estimator:
    description: str = "An advantage function that this adapter does not know."
    claims: Mapping[str, Claim] = field(default_factory=of_advantages)
    values: Values = field(default_factory=dict)
    invalid: Values = field(default_factory=dict)
    inputs: Mapping[str, str] = field(default_factory=lambda: OUTCOMES)
    """Fields of an Experience."""
    computed: Mapping[str, str] = field(default_factory=dict)
    """What the trainer adds to its batch."""
    family: Family = GROUPS
    exempt: Mapping[str, str] = field(default_factory=dict)
    elsewhere: Sequence[str] = ()
    """Settings that have a target of their own."""


def grouped(formula: Callable[[Any, Settings], Reference], basis: str) -> dict[str, Claim]:
    return of_advantages(
        partial(formula, from_code("reward")),
        f"{basis}; taken from its code: what a group of one gets",
        paper=partial(formula, "zero"),
        convention="A group of one keeps its reward: Trinity takes its mean as 0 and its std as 1.",
    )


def grpo(singleton: Singleton, s: Settings) -> Reference:
    std_over = s.get("std_cal_level", "group")
    plain = GRPOAdvantage(std="sample", eps=s["epsilon"], std_over=std_over, singleton=singleton)
    threshold = s.get("std_threshold")
    return plain if threshold is None else SkippingFlatGroups(inner=plain, threshold=threshold)


def step_wise(singleton: Singleton, s: Settings) -> Reference:
    return StepWiseAdvantage(inner=grpo(singleton, s), per_step=s["enable_step_norm"])


def gigpo(singleton: Singleton, within: Any, s: Settings) -> Reference:
    centred = GRPOAdvantage(std=None, singleton=singleton)
    # Its docstring has epsilon added "when dividing by std or 1".
    unit = Scaled(inner=centred, factor=1 / (1 + s["epsilon"]))
    inner = grpo(singleton, s) if s["fnorm"] == "std" else unit
    return GiGPO(inner=inner, omega=s["omega"], gamma=s["gamma"], states_within=within)


def opmd(singleton: Singleton, s: Settings) -> Reference:
    if s["opmd_baseline"] == "mean":
        return GRPOAdvantage(std=None, singleton=singleton)
    return baselines.SoftBaselineAdvantage(tau=s["tau"], singleton=singleton)


def asymre(singleton: Singleton, s: Settings) -> Reference:
    alone: Any = singleton if singleton == "reward" else "shifted"
    return baselines.AsymREAdvantage(shift=s["baseline_shift"], singleton=alone)


def rec(singleton: Singleton, s: Settings) -> Reference:
    std: Any = "population" if s["std_normalize"] else None
    return GRPOAdvantage(std=std, eps=s["epsilon"], singleton=singleton)


def jsd(teacher_term: Any, s: Settings) -> Reference:
    return JSDAdvantage(
        beta=s["lambda_coef"],
        coefficient=s["kl_coef"],
        temperature=s["temperature"],
        teacher_term=teacher_term,
    )


def clip_b(singleton: Singleton, s: Settings) -> Reference:
    return ClipB(inner=grpo(singleton, s), mu=s["mu"])


def clip_v(singleton: Singleton, s: Settings) -> Reference:
    return ClipV(inner=grpo(singleton, s), mu=s["mu"], most=s["max_frac"])


EPSILON, BAD_EPSILON = {"epsilon": [0.01]}, {"epsilon": [-0.01]}
GRPO_VALUES: dict[str, Sequence[Any]] = {
    **EPSILON,
    "std_cal_level": ["batch"],
    "std_threshold": [0.0, 0.37],
}
OPMD = Estimator(
    "The reward less the group's mean or soft maximum.",
    grouped(opmd, "Trinity's paper"),
    {"opmd_baseline": ["logavgexp"], "tau": [0.3]},
    {"opmd_baseline": ["median"]},
)
ASYMRE = Estimator(
    "The reward less a shifted group mean.",
    grouped(asymre, "its name"),
    {"baseline_shift": [0.5]},
    exempt={"ties": "the shift is meant to give equal rewards an advantage"},
)
NO_GROUP_BASELINE = {"ties": "it does not compare a group's rewards"}

UNKNOWN = Estimator(computed=STUDENT | {"ref_log_prob": "ref_logp", "values": "values"})

ESTIMATORS = {
    "grpo": Estimator(
        "GRPO, with the std of the group or batch; flat groups may be skipped and replaced.",
        grouped(grpo, "its docstring"),
        GRPO_VALUES | {"duplicate_experiences": [True]},
        BAD_EPSILON | {"std_cal_level": ["token"]},
        elsewhere=["rank_penalty"],
    ),
    "grpo_verl": Estimator(
        "GRPO, computed in the trainer.", grouped(grpo, "its docstring"), EPSILON, BAD_EPSILON
    ),
    "step_wise_grpo": Estimator(
        "GRPO on the last reward of each multi-step run, given to all its steps.",
        grouped(step_wise, "its docstring"),
        GRPO_VALUES | {"enable_step_norm": [True]},
        BAD_EPSILON,
        MULTI_STEP,
        family=STEPS,
    ),
    "gigpo": Estimator(
        "GiGPO: an advantage among runs plus one among the steps that share a state.",
        of_advantages(
            partial(gigpo, from_code("reward"), from_code("batch")),
            "its docstrings; taken from its code: the convention on states and lone runs",
            paper=partial(gigpo, "zero", "group"),
            convention="Steps that share a state are compared across the whole batch, not "
            "within a task, and a task's only run keeps its reward.",
        ),
        {"omega": [0.5], "gamma": [0.9], "fnorm": ["std"], **EPSILON},
        {"gamma": [1.5], "fnorm": ["max"]},
        MULTI_STEP | {"env_state_hash": "state"},
        family=STEPS,
    ),
    "rloo": Estimator(
        "The reward less the mean of the group's others.",
        grouped(lambda singleton, _: RLOOAdvantage(singleton=singleton), "it names the paper"),
    ),
    "opmd": OPMD,
    "opmd_verl": OPMD,
    "asymre": ASYMRE,
    "asymre_verl": ASYMRE,
    "rec": Estimator(
        "The reward less the group's mean, optionally over its population std.",
        grouped(rec, "its docstring"),
        EPSILON | {"std_normalize": [True]},
        BAD_EPSILON,
        elsewhere=["drop"],
    ),
    "reinforce": Estimator(
        "The reward itself.",
        of_advantages(baselines.Reward(), "its name"),
        exempt=NO_GROUP_BASELINE,
    ),
    "remax": Estimator(
        "The reward less that of the greedy response.",
        of_advantages(baselines.ReMaxAdvantage(), "it names the paper"),
        computed={"reward_baselines": "greedy_rewards"},
        family=WITH_GREEDY,
        exempt=NO_GROUP_BASELINE,
    ),
    "ppo": Estimator(
        "GAE, whitened.",
        {
            "returns": Claim(
                lambda s: GAE(gamma=s["gamma"], lam=s["lam"], gives="returns"), "it names the paper"
            ),
            "advantages": Claim(
                lambda s: Whitened(inner=GAE(gamma=s["gamma"], lam=s["lam"]), eps=from_code(1e-8)),
                "verl's GAE, which its module cites; taken from its code: the whitening's eps",
            ),
        },
        {"gamma": [0.9], "lam": [0.5]},
        {"gamma": [1.5], "lam": [-0.5]},
        TOKEN_REWARDS,
        {"values": "values"},
    ),
    "reinforceplusplus": Estimator(
        "Discounted returns, whitened.",
        {
            "returns": Claim(lambda s: DiscountedReturn(gamma=s["gamma"]), "it names the paper"),
            "advantages": Claim(
                lambda s: Whitened(inner=DiscountedReturn(gamma=s["gamma"]), eps=from_code(1e-8)),
                "it names the paper; taken from its code: the whitening's eps",
            ),
        },
        {"gamma": [0.9]},
        {"gamma": [1.5]},
        TOKEN_REWARDS,
    ),
    "on_policy_distill": Estimator(
        "The teacher's log-prob less the student's.",
        of_advantages(lambda s: ReverseKLAdvantage(coefficient=s["kl_coef"]), "its docstring"),
        {"kl_coef": [0.3]},
        inputs=TEACHER,
        computed=STUDENT,
        family=TOKENS,
        exempt=NO_GROUP_BASELINE,
    ),
    "jsd": Estimator(
        "Minus a per-token Jensen-Shannon term between teacher and student.",
        of_advantages(
            partial(jsd, "unweighted"),
            "the per-token formula in its docstring",
            paper=partial(jsd, "importance_weighted"),
            convention="The teacher's term is taken on the student's tokens with no importance "
            "weight. For 0 < lambda_coef < 1 the result is never positive, unlike a "
            "divergence, so the advantage grows as the two disagree.",
        ),
        {"lambda_coef": [0, 0.2, 1], "kl_coef": [0.3], "temperature": [2.0], "chunk_size": [64]},
        {"lambda_coef": [1.5]},
        TEACHER,
        STUDENT,
        TOKENS,
        NO_GROUP_BASELINE,
    ),
    "clipb": Estimator(
        "GRPO, without negative tokens whose entropy signal is far below the batch's.",
        grouped(clip_b, "its docstring and comments"),
        {"mu": [0.5], **EPSILON},
        computed={"rollout_log_probs": "old_logp", "entropys": "entropy"},
        family=UNTIED,
    ),
    "clipv": Estimator(
        "GRPO, without negative tokens whose entropy signal is far below its expectation.",
        grouped(clip_v, "its docstring and comments"),
        {"mu": [0.5, 1.5], "max_frac": [0.125, 1.0], **EPSILON},
        computed=STUDENT | {"entropys": "entropy", "necs": "expected_signal"},
        family=WITH_SIGNAL,
    ),
}

RANK_PENALTY = 0.25


def rank_penalty_claim(eps: float) -> Claim:
    return Claim(RankPenalised(beta=RANK_PENALTY, eps=eps), "its docstring names the paper")

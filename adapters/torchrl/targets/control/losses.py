"""One target for each control loss: its driver, and the settings to try."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torchrl import objectives

from rlparity.adapters.declaring import KEEPS_STATE, varying
from rlparity.adapters.torchrl.claims import critics as claims
from rlparity.adapters.torchrl.drivers.control import losses as drivers
from rlparity.adapters.torchrl.drivers.control.stand_ins import NETWORKS, OF_THE_DATA, loss_class
from rlparity.adapters.torchrl.drivers.options import option
from rlparity.api import Claim, Domain, Option, Outputs, Release, Settings, Target
from rlparity.families import Batch, Family
from rlparity.families.regimes import CONSECUTIVE_RECIPES
from rlparity.families.transitions import DISTRIBUTIONS, SATURATING, TRANSITIONS

Values = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class ControlLoss:
    description: str
    run: Callable[[str, Batch, Settings], Outputs]
    values: Values = field(default_factory=dict)
    """By the constructor's argument, or `gamma`. With none, the driver gets only its default."""
    invalid: Values = field(default_factory=dict)
    reductions: Sequence[str] = ("sum", "none")
    stand_ins: Sequence[str] = ()
    domain: Domain | None = None
    family: Family = TRANSITIONS
    critics: claims.Network = "q"
    """The field that holds their weights."""
    only_flat: bool = False
    requires: Settings = field(default_factory=dict)
    exempt: Mapping[str, str] = field(default_factory=dict)


GIVEN_NOISE = "the policy's sampling noise, which is part of the batch"
SMOOTHING_NOISE = "the noise on the target policy's action, which is part of the batch"
SAMPLED_ACTIONS = (
    "two sampled actions a step (`num_random`): the uniform ones are part of the batch, "
    "and the policy's share the step's noise"
)
# Before 0.15 CQL's memory grows with the square of the number of steps.
SMALL = Domain(max_rows=16, max_width=32)

REGRESSION = {"loss_function": ["l1", "smooth_l1"]}
CRITIC: dict[str, Any] = {"loss_critic_type": ["l2", "l1"], "clip_value": [0.3]}
BESIDE_POLICY = CRITIC | {"critic_coeff": [0.5], "entropy_coeff": [0.3]}
# PPO's three forms share the critic's and the entropy's code, so one of them varies its settings.
AS_CLIPPED_PPO: dict[str, Any] = dict.fromkeys(BESIDE_POLICY, ())
NO_BONUS: dict[str, Any] = {"entropy_bonus": [False]}
DECOUPLED: dict[str, Any] = {"delay_actor": [True], "max_importance_ratio": [2.0]}
BAD_CLIP = {"clip_value": [-0.3]}
BELLMAN: dict[str, Any] = {"gamma": [0.5], "loss_function": []}
SQUARED: dict[str, Any] = BELLMAN | {"loss_function": ["l2"]}
ABSOLUTE: dict[str, Any] = BELLMAN | {"loss_function": ["l1"]}
UNDELAYED: dict[str, Any] = {"delay_qvalue": [False]}
THREE: dict[str, Any] = {"num_qvalue_nets": [3]}
TD3: dict[str, Any] = SQUARED | {"policy_noise": [0.8], "noise_clip": [0.1], "delay_actor": [False]}
TD3 |= UNDELAYED | THREE
IMPLICIT: dict[str, Any] = {"temperature": [3.0], "expectile": [0.8], **THREE}
SKIPPING: dict[str, Any] = {"skip_done_states": [True]}
CONSERVATIVE: dict[str, Any] = {
    "temperature": [0.5],
    "min_q_weight": [5.0],
    "deterministic_backup": [False],
    "max_q_backup": [True],
}
SOFT: dict[str, Any] = {"target_entropy": [0.0], "min_alpha": [0.9], "max_alpha": [1.1]}

DECLARED = {
    "bc": ControlLoss("Behaviour cloning of a Gaussian policy", drivers.run_bc),
    "bc_deterministic": ControlLoss(
        "Behaviour cloning of a deterministic policy",
        drivers.run_regression,
        REGRESSION,
        reductions=["sum"],
    ),
    "dt": ControlLoss(
        "Decision Transformer", drivers.run_regression, REGRESSION, reductions=["sum"]
    ),
    "online_dt": ControlLoss(
        "Online Decision Transformer", drivers.run_online_dt, SOFT, stand_ins=[GIVEN_NOISE]
    ),
    "gail": ControlLoss(
        "GAIL's discriminator",
        drivers.run_gail,
        {"use_grad_penalty": [True], "gp_lambda": []},
        {"gp_lambda": [-1.0]},
        reductions=["sum"],
        stand_ins=["the gradient penalty's mixing weights: one a step, part of the batch"],
    ),
    "gail/mixing": ControlLoss(
        "GAIL's gradient penalty, with as many mixing weights as it asks for",
        drivers.run_gail_mixing,
        {"gp_lambda": [1.0]},
        reductions=[],
        stand_ins=["the numbers that it draws, which follow from the batch"],
        domain=Domain(padding="none", dtype="float32"),
        requires={"use_grad_penalty": True},
    ),
    "clip_ppo": ControlLoss(
        "PPO with a clipped ratio",
        drivers.run_ppo,
        {"clip_epsilon": [0.05], "normalize_advantage": [True], **BESIDE_POLICY}
        | DECOUPLED
        | NO_BONUS,
        {"clip_epsilon": [-0.2], **BAD_CLIP},
    ),
    **{
        name: ControlLoss(
            f"{name.upper()}, on teams of two agents",
            drivers.run_in_teams,
            {"clip_epsilon": [], "normalize_advantage": [False], **AS_CLIPPED_PPO},
            reductions=["sum"],
            stand_ins=["the critic, which sees one agent's observation"] * (name == "mappo"),
            domain=Domain(padding="none", pairs=True),
        )
        for name in ("mappo", "ippo")
    },
    "ppo": ControlLoss(
        "PPO's surrogate with no clip and no penalty",
        drivers.run_ppo,
        AS_CLIPPED_PPO | DECOUPLED | NO_BONUS,
    ),
    "kl_penalty_ppo": ControlLoss(
        "PPO with an adaptive KL penalty; `beta` is the coefficient after the call",
        drivers.run_kl_penalty,
        {"beta": [0.3], "dtarg": [0.06], "increment": [], "decrement": []}
        | DECOUPLED
        | AS_CLIPPED_PPO
        | NO_BONUS,
        {"beta": [-1.0], "increment": [0.5], "decrement": [2.0]},
    ),
    "kl_penalty_ppo/schedule": ControlLoss(
        "The KL penalty's coefficient, over many calls",
        drivers.run_kl_schedule,
        {"beta": [0.3], "dtarg": [0.06], "increment": [1.5], "decrement": [0.8]},
        reductions=[],
        domain=Domain(padding="none", max_rows=8, max_width=8),
        family=replace(TRANSITIONS, recipes=CONSECUTIVE_RECIPES),
        exempt=KEEPS_STATE,
    ),
    "a2c": ControlLoss(
        "Advantage actor-critic", drivers.run_policy_gradient, BESIDE_POLICY | NO_BONUS, BAD_CLIP
    ),
    "reinforce": ControlLoss(
        "REINFORCE with a critic", drivers.run_policy_gradient, CRITIC, BAD_CLIP
    ),
    "ddpg": ControlLoss(
        "Deep deterministic policy gradient",
        drivers.run_ddpg,
        ABSOLUTE | {"delay_actor": [True], "delay_value": [False]},
    ),
    "td3": ControlLoss(
        "Twin delayed DDPG",
        drivers.run_td3,
        TD3,
        {"noise_clip": [-0.5]},
        stand_ins=[SMOOTHING_NOISE],
    ),
    "td3_bc": ControlLoss(
        "TD3 with a behaviour cloning term",
        drivers.run_td3,
        TD3 | {"alpha": [0.5]},
        {"noise_clip": [-0.5]},
        reductions=["sum"],
        stand_ins=[SMOOTHING_NOISE],
    ),
    "sac": ControlLoss(
        "Soft actor-critic, without a value network",
        drivers.run_sac,
        SQUARED | SKIPPING | SOFT | UNDELAYED | THREE,
        stand_ins=[GIVEN_NOISE],
    ),
    "sac/tanh": ControlLoss(
        "Soft actor-critic with `TanhNormal`, also where tanh rounds to ±1",
        partial(drivers.run_sac, squashed=True),
        {"loss_function": [], "gamma": []},
        reductions=[],
        stand_ins=[GIVEN_NOISE],
        family=SATURATING,
    ),
    "tqc": ControlLoss(
        "Truncated quantile critics",
        drivers.run_tqc,
        {"gamma": [0.5], "top_quantiles_to_drop_per_net": [0], **SKIPPING, **SOFT, **UNDELAYED},
        {"top_quantiles_to_drop_per_net": [-1]},
        stand_ins=[GIVEN_NOISE, "two critics, with four quantiles each"],
        critics="quantile_q",
        family=DISTRIBUTIONS,
    ),
    "crossq": ControlLoss(
        "CrossQ: soft actor-critic with no target network, here with no batch normalisation",
        drivers.run_crossq,
        SQUARED | SOFT | THREE,
        stand_ins=[GIVEN_NOISE],
    ),
    "sac_value": ControlLoss(
        "Soft actor-critic with a value network: all but its critics' loss",
        drivers.run_sac_value,
        {"loss_function": []},
        reductions=["sum"],
        stand_ins=[GIVEN_NOISE],
        # In this form it deals the rows out to its two critics, and refuses an odd number.
        domain=Domain(pairs=True),
    ),
    "sac_value/critics": ControlLoss(
        "The critics' loss of soft actor-critic with a value network",
        partial(drivers.run_sac_value, of_the_critics=True),
        SQUARED,
        reductions=["sum"],
        domain=Domain(pairs=True),
        exempt={
            "order": "it deals the first half of the rows to one critic, and the rest to the other"
        },
    ),
    "redq": ControlLoss(
        "Randomised ensembled double Q-learning, with three critics",
        drivers.run_redq,
        SQUARED | SOFT | UNDELAYED,
        reductions=["sum"],
        stand_ins=[GIVEN_NOISE, "the draw of two critics: it is always the first and the third"],
    ),
    "iql": ControlLoss(
        "Implicit Q-learning", drivers.run_iql, SQUARED | IMPLICIT, {"expectile": [1.5]}
    ),
    "cql": ControlLoss(
        "Conservative Q-learning, without a Lagrange multiplier",
        drivers.run_cql,
        SQUARED | CONSERVATIVE | SOFT | UNDELAYED,
        {"temperature": [-1.0]},
        stand_ins=[GIVEN_NOISE, SAMPLED_ACTIONS],
        domain=SMALL,
    ),
    "cql_lagrange": ControlLoss(
        "The two terms of conservative Q-learning that a Lagrange multiplier changes",
        drivers.run_cql_lagrange,
        {"lagrange_thresh": [5.0], "temperature": [], "min_q_weight": []},
        reductions=["sum"],
        stand_ins=[GIVEN_NOISE, SAMPLED_ACTIONS],
        domain=SMALL,
        requires={"with_lagrange": True},
    ),
    "dqn": ControlLoss(
        "Deep Q-learning",
        drivers.run_dqn,
        ABSOLUTE | {"double_dqn": [True], "delay_value": [False]},
        critics="action_q",
    ),
    "distributional_dqn": ControlLoss(
        "Categorical DQN (C51), on a support of five atoms",
        drivers.run_distributional_dqn,
        {"gamma": [0.5], "delay_value": [False]},
        domain=Domain(dtype="float32"),
        family=DISTRIBUTIONS,
        critics="atom_q",
        only_flat=True,
    ),
    "discrete_cql": ControlLoss(
        "Conservative Q-learning for discrete actions",
        drivers.run_discrete_cql,
        ABSOLUTE | {"delay_value": [False]},
        stand_ins=["the weights in its value estimator: a copy of the critic's, without gradient"],
        critics="action_q",
    ),
    "discrete_iql": ControlLoss(
        "Implicit Q-learning for discrete actions",
        drivers.run_discrete_iql,
        ABSOLUTE | IMPLICIT,
        critics="action_q",
    ),
    "discrete_sac": ControlLoss(
        "Soft actor-critic for discrete actions",
        drivers.run_discrete_sac,
        {**ABSOLUTE, **SKIPPING, "target_entropy_weight": [0.5], **SOFT, **UNDELAYED, **THREE},
        critics="action_q",
    ),
}


def loss_target(name: str, class_name: str, release: Release) -> Target:
    declared, loss = DECLARED[name], loss_class(class_name)
    is_masked = declared.run is not drivers.run_in_teams
    other_masks = ["shifted_valid"] if release.at_least(0, 13) and is_masked else []
    options = {"mask_key": Option("collector.mask", other_masks)}
    for key, values in {"reduction": declared.reductions, **declared.values}.items():
        if key == "gamma":
            defaults = objectives.default_value_kwargs(objectives.ValueEstimators.TD0)
            options[key] = Option(defaults[key], values)
        else:
            options |= option(loss, key, values, declared.invalid.get(key, ()))
    # Only the losses that learn from a replay buffer bootstrap.
    bootstraps = bool(declared.values.get("gamma"))
    options["flat"] = varying(declared.only_flat, [True] * bootstraps)
    if bootstraps:
        options["steps_to_next_obs"] = Option(False, [True])
    if bootstraps and "use_prioritized_weights" in inspect.signature(loss.__init__).parameters:
        options["priority_weight"] = Option(False, [True])
    if declared.critics in ("action_q", "atom_q"):
        options["action_space"] = Option("categorical", ["one_hot"])
    return Target(
        run=partial(drivers.as_sampled, partial(declared.run, class_name)),
        claims=claims.of_a_loss(name, declared.critics, release),
        options=options,
        family=declared.family,
        domain=declared.domain,
        exempt=declared.exempt,
        optional_mask=is_masked,
        description=declared.description,
        location=loss,
        stand_ins=[NETWORKS, *declared.stand_ins],
        requires=declared.requires,
        covers=[class_name],
    )


def subclass_target(build_base: Callable[[], Target], name: str) -> Target:
    """The laws alone, for a loss that can be called as its base class is."""
    base, loss = build_base(), getattr(objectives, name)
    assert isinstance(base.run, partial)
    taken = inspect.signature(loss.__init__).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
        missing = base.options.keys() - taken.keys() - {"gamma", *OF_THE_DATA}
        if missing:
            raise TypeError(f"{name} takes no {', '.join(sorted(missing))}")
    options = dict(base.options)
    for key, tried in base.options.items():
        if key in taken and taken[key].default is not taken[key].empty:
            options |= option(loss, key, tried.values, tried.invalid)
    return replace(
        base,
        run=partial(drivers.as_sampled, partial(base.run.args[0].func, name)),
        claims={output: Claim(metric=each.metric) for output, each in base.claims.items()},
        options=options,
        description=f"{name}, called as {base.covers[0]} is",
        location=loss,
        covers=[name],
    )

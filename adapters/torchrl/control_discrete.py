"""DQN, and the discrete forms of CQL, IQL and SAC."""

import math
from typing import Any

from tensordict.nn import TensorDictModule
from torch.distributions import Categorical
from torchrl import objectives
from torchrl.modules import ProbabilisticActor, QValueActor

from rlparity.adapters.torchrl.control_declare import (
    bellman,
    discount,
    loss_target,
    option,
    reduced,
)
from rlparity.adapters.torchrl.control_networks import (
    Network,
    evaluate,
    kept,
    kept_loss,
    outcome,
    steps,
    use_weights,
    value_network,
)
from rlparity.adapters.torchrl.control_off_policy import temperature_claim
from rlparity.api import Claim, Outputs, Release, Settings, Target
from rlparity.families import Batch
from rlparity.families.transitions import CHOICES
from rlparity.references import Scaled
from rlparity.references.control.discrete import (
    DQN,
    DiscreteAdvantageWeighted,
    DiscreteConservative,
    DiscreteExpectile,
    DiscreteImplicitCritic,
    DiscreteSoftActor,
    DiscreteSoftCritic,
    DiscreteTemperature,
)

# The documented default of `target_entropy_weight`, times the entropy of a uniform choice.
TARGET_ENTROPY = 0.98 * math.log(CHOICES)


def choices(batch: Batch, settings: Settings) -> Any:
    following = {"observation": batch.next_observation, **outcome(batch)}
    return steps(batch, settings, action=batch.choice, next=following)


@kept
def greedy_actor() -> Any:
    return QValueActor(Network(), in_keys=["observation"], action_space="categorical")


@kept
def categorical_actor() -> Any:
    logits = TensorDictModule(Network(), ["observation"], ["logits"])
    return ProbabilisticActor(logits, in_keys=["logits"], distribution_class=Categorical)


def run_dqn(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, greedy_actor(), action_space="categorical", **settings)
    use_weights(loss, value=batch.action_q[0], target_value=batch.target_action_q[0])
    return evaluate(loss, choices(batch, settings))


def run_discrete_cql(name: str, batch: Batch, settings: Settings) -> Outputs:
    # Its estimator keeps the weights that it is made with, and can freeze only leaves.
    loss = kept_loss(name, greedy_actor(), action_space="categorical", **settings)
    use_weights(loss, value=batch.action_q[0].detach(), target_value=batch.target_action_q[0])
    loss.make_value_estimator(gamma=settings["gamma"])
    use_weights(loss, value=batch.action_q[0])
    return evaluate(loss, choices(batch, settings))


@kept
def action_critic(writes: str) -> Any:
    return TensorDictModule(Network(), ["observation"], [writes])


def run_discrete_iql(name: str, batch: Batch, settings: Settings) -> Outputs:
    networks = categorical_actor(), action_critic("state_action_value"), value_network()
    loss = kept_loss(name, *networks, action_space="categorical", **settings)
    use_weights(loss, actor=batch.chooser, value=batch.critic)
    use_weights(loss, qvalue=batch.action_q, target_qvalue=batch.target_action_q)
    return evaluate(loss, choices(batch, settings))


def run_discrete_sac(name: str, batch: Batch, settings: Settings) -> Outputs:
    networks, count = (categorical_actor(), action_critic("action_value")), len(batch.chooser)
    loss = kept_loss(name, *networks, action_space="categorical", num_actions=count, **settings)
    use_weights(loss, actor=batch.chooser, log_alpha=batch.log_alpha)
    use_weights(loss, qvalue=batch.action_q, target_qvalue=batch.target_action_q)
    return evaluate(loss, choices(batch, settings))


def dqn(release: Release) -> Target:
    loss = objectives.DQNLoss
    return loss_target(
        release,
        loss,
        run_dqn,
        "Deep Q-learning",
        {"loss": Claim(lambda s: bellman(DQN, s, double=s["double_dqn"]), "DQNLoss docstring")},
        discount() | option(loss, "loss_function", ["l1"]) | option(loss, "double_dqn", [True]),
    )


def discrete_cql(release: Release) -> Target:
    loss, basis = objectives.DiscreteCQLLoss, "DiscreteCQLLoss docstring: arXiv 2006.04779"
    return loss_target(
        release,
        loss,
        run_discrete_cql,
        "Conservative Q-learning for discrete actions",
        {
            "loss_qvalue": Claim(lambda s: Scaled(inner=bellman(DQN, s), factor=0.5), basis),
            "loss_cql": Claim(lambda s: reduced(DiscreteConservative, s), basis),
        },
        discount() | option(loss, "loss_function"),
        stand_ins=["the weights in its value estimator: a copy of the critic's, without gradient"],
    )


def discrete_iql(release: Release) -> Target:
    loss, basis = objectives.DiscreteIQLLoss, "DiscreteIQLLoss docstring: arXiv 2110.06169"
    return loss_target(
        release,
        loss,
        run_discrete_iql,
        "Implicit Q-learning for discrete actions",
        {
            "loss_actor": Claim(
                lambda s: reduced(DiscreteAdvantageWeighted, s, beta=s["temperature"]), basis
            ),
            "loss_qvalue": Claim(lambda s: bellman(DiscreteImplicitCritic, s), basis),
            "loss_value": Claim(
                lambda s: reduced(DiscreteExpectile, s, expectile=s["expectile"]), basis
            ),
        },
        {
            **discount(),
            **option(loss, "loss_function"),
            **option(loss, "temperature", [3.0]),
            **option(loss, "expectile", [0.8]),
        },
    )


def discrete_sac(release: Release) -> Target:
    loss, basis = objectives.DiscreteSACLoss, "DiscreteSACLoss docstring"
    return loss_target(
        release,
        loss,
        run_discrete_sac,
        "Soft actor-critic for discrete actions",
        {
            "loss_actor": Claim(lambda s: reduced(DiscreteSoftActor, s), basis),
            "loss_qvalue": Claim(lambda s: bellman(DiscreteSoftCritic, s), basis),
            "loss_alpha": temperature_claim(DiscreteTemperature, TARGET_ENTROPY),
        },
        discount() | option(loss, "loss_function") | option(loss, "skip_done_states", [True]),
    )

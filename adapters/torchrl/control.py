"""torchrl's losses and value estimators for control: what is registered, and what is run."""

import inspect
from functools import partial
from importlib import import_module

from rlparity.api import Catalogue, Release, Target

# By module, the name of each target and of its builder.
BUILDERS = {
    "control_imitation": ("bc", "bc_deterministic", "dt", "online_dt", "gail"),
    "control_on_policy": ("clip_ppo", "kl_penalty_ppo", "ppo", "a2c", "reinforce"),
    "control_off_policy": ("ddpg", "td3", "td3_bc", "sac", "sac_value"),
    "control_offline": ("iql", "cql", "cql_lagrange"),
    "control_discrete": ("dqn", "discrete_cql", "discrete_iql", "discrete_sac"),
    "value_estimators": ("gae", "td0", "td1", "td_lambda", "vtrace"),
}
SINCE = {"bc": (0, 13), "bc_deterministic": (0, 13)}

REASONS = {
    "it runs a world model, which a network of one layer cannot stand in for": (
        "DreamerActorLoss",
        "DreamerModelLoss",
        "DreamerValueLoss",
        "DreamerV3ActorLoss",
        "DreamerV3Loss",
        "DreamerV3ModelLoss",
        "DreamerV3ValueLoss",
        "TdMpc2Loss",
        "WorldModelLoss",
    ),
    "it needs a generative policy (diffusion, flow or VAE), which has no stand-in": (
        "ACTLoss",
        "DiffusionBCLoss",
        "FQLLoss",
    ),
    "it needs a dimension of agents, which the batches do not have": (
        "IPPOLoss",
        "MAPPOLoss",
        "MultiAgentGAE",
        "QMixerLoss",
    ),
    "it needs a critic that gives a distribution of returns, which has no stand-in": (
        "DistributionalDQNLoss",
        "TQCLoss",
    ),
    "its critics need batch normalisation, so one step's loss depends on every other": (
        "CrossQLoss",
    ),
    "it draws a random subset of its critics on each call": ("REDQLoss",),
    "it needs goals and subgoals, which the batches do not have": ("TransitiveQLoss",),
    "it is a cost on a Gaussian belief about the state, not a loss on transitions": (
        "ExponentialQuadraticCost",
    ),
    "it trains an exploration bonus, not a policy or a critic": ("RNDLoss",),
    "it is a deprecated alias of the estimator of that name, which is a target": (
        "TD0Estimate",
        "TD1Estimate",
        "TDLambdaEstimate",
    ),
}


def control_catalogue(release: Release) -> Catalogue:
    registered = _registered()
    return Catalogue(
        targets={
            f"torchrl/{'value/' * (module == 'value_estimators')}{name}": partial(
                _build, module, name, release
            )
            for module, names in BUILDERS.items()
            for name in names
            if release.at_least(*SINCE.get(name, (0,)))
        },
        registered=registered,
        left_out={
            name: why for why, names in REASONS.items() for name in names if name in registered
        },
    )


def _build(module: str, name: str, release: Release) -> Target:
    target: Target = getattr(import_module(f"{__package__}.{module}"), name)(release)
    return target


def _registered() -> list[str]:
    from torchrl import objectives
    from torchrl.objectives import multiagent, value

    bases = (objectives.LossModule, value.ValueEstimatorBase)
    return sorted(
        {
            member.__name__
            for module in (objectives, multiagent, value)
            for _, member in inspect.getmembers(module, inspect.isclass)
            if issubclass(member, bases) and member not in bases
            if ".llm" not in member.__module__
        }
    )

"""torchrl's losses and value estimators for control: what is registered, and what is run."""

import inspect
from collections.abc import Callable
from functools import partial

from rlparity.adapters.declaring import reasons
from rlparity.adapters.torchrl.targets import build
from rlparity.api import Catalogue, Release, Target

# By the name of each target, the class that it runs.
LOSSES = {
    "bc": "BCLoss",
    "bc_deterministic": "BCLoss",
    "dt": "DTLoss",
    "online_dt": "OnlineDTLoss",
    "gail": "GAILLoss",
    "gail/mixing": "GAILLoss",
    "clip_ppo": "ClipPPOLoss",
    "kl_penalty_ppo": "KLPENPPOLoss",
    "kl_penalty_ppo/schedule": "KLPENPPOLoss",
    "ppo": "PPOLoss",
    "mappo": "MAPPOLoss",
    "ippo": "IPPOLoss",
    "a2c": "A2CLoss",
    "reinforce": "ReinforceLoss",
    "ddpg": "DDPGLoss",
    "td3": "TD3Loss",
    "td3_bc": "TD3BCLoss",
    "sac": "SACLoss",
    "sac_value": "SACLoss",
    "sac_value/critics": "SACLoss",
    "sac/tanh": "SACLoss",
    "tqc": "TQCLoss",
    "redq": "REDQLoss",
    "crossq": "CrossQLoss",
    "iql": "IQLLoss",
    "cql": "CQLLoss",
    "cql_lagrange": "CQLLoss",
    "dqn": "DQNLoss",
    "distributional_dqn": "DistributionalDQNLoss",
    "discrete_cql": "DiscreteCQLLoss",
    "discrete_iql": "DiscreteIQLLoss",
    "discrete_sac": "DiscreteSACLoss",
}
DREAMERS = {
    "dreamer/model": "DreamerModelLoss",
    "dreamer/actor": "DreamerActorLoss",
    "dreamer/value": "DreamerValueLoss",
    "dreamer_v3/model": "DreamerV3ModelLoss",
    "dreamer_v3/actor": "DreamerV3ActorLoss",
    "dreamer_v3/value": "DreamerV3ValueLoss",
}
ESTIMATORS = ("gae", "td0", "td1", "td_lambda", "vtrace")

REASONS = reasons(
    {
        "it joins three losses that are targets, around a recurrent model that has no stand-in": (
            "DreamerV3Loss"
        ),
        "its world model has no stand-in": "TdMpc2Loss WorldModelLoss",
        "it needs a generative policy (diffusion, flow or VAE), which has no stand-in": (
            "ACTLoss DiffusionBCLoss FQLLoss"
        ),
        "it needs a mixing network, which has no stand-in": "QMixerLoss",
        "it needs goals and subgoals, which the batches do not have": "TransitiveQLoss",
        "it is a cost on a Gaussian belief about the state, not a loss on transitions": (
            "ExponentialQuadraticCost"
        ),
        "it trains an exploration bonus, not a policy or a critic": "RNDLoss",
        "it is a deprecated alias of the estimator of that name, which is a target": (
            "TD0Estimate TD1Estimate TDLambdaEstimate"
        ),
    }
)


def control_catalogue(release: Release) -> Catalogue:
    from torchrl import objectives

    registered = _registered()
    left_out = {name: why for name, why in REASONS.items() if name in registered}
    targets: dict[str, Callable[[], Target]] = {}
    by_class: dict[str, Callable[[], Target]] = {}
    for name, loss in LOSSES.items():
        if loss in registered:
            targets[f"torchrl/{name}"] = partial(
                build, __name__, "losses.loss_target", name, loss, release
            )
            by_class.setdefault(loss, targets[f"torchrl/{name}"])
    for name, loss in DREAMERS.items():
        if loss in registered:
            builder = f"dreamer.{name.replace('/', '_')}"
            targets[f"torchrl/{name}"] = partial(build, __name__, builder, release)
    if hasattr(getattr(objectives, "DreamerV3ValueLoss", None), "replay_value_loss"):
        targets["torchrl/dreamer_v3/replay_value"] = partial(
            build, __name__, "dreamer.replay_value"
        )
    for name in sorted({*registered} - {*by_class, *left_out}):
        bases = [base.__name__ for base in getattr(objectives, name, object).__mro__]
        if build_base := next((by_class[base] for base in bases if base in by_class), None):
            target = f"torchrl/{name.removesuffix('Loss').lower()}"
            targets.setdefault(
                target, partial(build, __name__, "losses.subclass_target", build_base, name)
            )
    for name in (*ESTIMATORS, *["team_gae"] * ("MultiAgentGAE" in registered)):
        targets[f"torchrl/value/{name}"] = partial(build, __name__, f"estimators.{name}", release)
    for name in ESTIMATORS:
        targets[f"torchrl/value/{name}_with_a_network"] = partial(
            build, __name__, "estimators.with_a_network", name, release
        )
    return Catalogue(targets=targets, registered=registered, left_out=left_out)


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

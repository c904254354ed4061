"""How the losses of Dreamer and DreamerV3 are called, around a world model of one layer."""

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule, TensorDictSequential
from torch import Tensor, nn
from torchrl import objectives
from torchrl.data import Composite, Unbounded
from torchrl.envs.model_based.dreamer import DreamerEnv
from torchrl.modules import ProbabilisticActor
from torchrl.modules.distributions import HAS_ENTROPY

from rlparity.adapters.torchrl.drivers.control.stand_ins import (
    GivenNoiseNormal,
    loc_and_scale,
    outcome,
)
from rlparity.api import Outputs, Settings
from rlparity.families import Batch
from rlparity.families.transitions import ACTION_SIZE, OBSERVATION_SIZE

OURS = ("observations", "continuation_model", "lmbda", "horizon")


class Layer(nn.Module):
    """The weight is the batch's. A parameter shows whether a loss has frozen or delayed it."""

    def __init__(
        self, weight: Tensor, head: Callable[[Tensor], Any] = lambda x: x, delayed: Any = None
    ) -> None:
        super().__init__()
        self.is_online = nn.Parameter(torch.ones(()))
        self.given, self.head, self.delayed = weight, head, delayed

    def forward(self, *inputs: Tensor) -> Any:
        weight = self.given if self.is_online else self.delayed
        weight = weight if self.is_online.requires_grad else weight.detach()
        return self.head(nn.functional.linear(torch.cat(inputs, -1), weight))


class Policy(GivenNoiseNormal):
    """A class of its own, to be listed among those with an exact entropy, as any Gaussian is."""

    def __init__(self, loc: Tensor, scale: Tensor, belief: Tensor) -> None:
        super().__init__(loc, scale, belief[..., :ACTION_SIZE])


HAS_ENTROPY[Policy] = True


def _arguments(settings: Settings, *without: str) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in (*OURS, *without)}


def _model_loss(name: str, batch: Batch, settings: Settings, **predicted: Tensor) -> Outputs:
    pixels = (3, 1, 1) if settings["observations"] == "images" else (OBSERVATION_SIZE,)
    predicted["reco_pixels"] = batch.decoded.unflatten(-1, pixels)
    heads = [TensorDictModule(lambda x=x: x, [], [("next", key)]) for key, x in predicted.items()]
    world_model = TensorDictSequential(TensorDictSequential(*heads[1:]), heads[0])
    following = {"pixels": batch.observation.unflatten(-1, pixels), **outcome(batch)}
    data = TensorDict({"next": following}, batch.mask.shape)
    return dict(getattr(objectives, name)(world_model, **_arguments(settings))(data)[0])


def run_model(batch: Batch, settings: Settings) -> Outputs:
    predicted = {"reward": batch.predicted_reward[..., None]}
    for side in ("prior", "posterior"):
        mean, std = loc_and_scale(getattr(batch, side).flatten(-2))
        predicted |= {f"{side}_mean": mean, f"{side}_std": std}
    return _model_loss("DreamerModelLoss", batch, settings, **predicted)


def _logits_key(loss: Any, key: str, before: str) -> str:
    """The first release reads logits where later ones read the number that they decode to."""
    return key if hasattr(loss._AcceptedKeys, key.removeprefix("state_")) else before


def run_model_v3(batch: Batch, settings: Settings) -> Outputs:
    predicted = {"reward": batch.predicted_reward[..., None]}
    if settings["reward_two_hot"]:
        key = _logits_key(objectives.DreamerV3ModelLoss, "reward_logits", "reward")
        predicted = {key: batch.reward_logits[..., : settings["num_reward_bins"]]}
    predicted |= {"prior_logits": batch.prior, "posterior_logits": batch.posterior}
    predicted["continue_pred"] = batch.continue_logit[..., None]
    return _model_loss("DreamerV3ModelLoss", batch, settings, **predicted)


def _imagination(batch: Batch) -> Any:
    """The belief carries the noise of the steps to come."""
    noise = batch.noise[0].numel()
    world_model = TensorDictSequential(
        TensorDictModule(Layer(batch.dynamics, torch.tanh), ["state", "action"], ["state"]),
        TensorDictModule(lambda belief: belief.roll(-ACTION_SIZE, -1), ["belief"], ["belief"]),
        TensorDictModule(Layer(batch.reward_head), ["state"], ["reward"]),
    )
    like = {"dtype": batch.noise.dtype, "device": batch.noise.device}
    env = DreamerEnv(world_model, (OBSERVATION_SIZE,), (noise,), device=like["device"])
    latents = {"state": Unbounded(OBSERVATION_SIZE, **like), "belief": Unbounded(noise, **like)}
    env.observation_spec, env.state_spec = Composite(latents), Composite(latents)
    env.action_spec, env.reward_spec = Unbounded(ACTION_SIZE, **like), Unbounded(1, **like)
    return env


def run_actor(name: str, batch: Batch, settings: Settings) -> Outputs:
    actor = ProbabilisticActor(
        TensorDictModule(Layer(batch.actor, loc_and_scale), ["state"], ["loc", "scale"]),
        in_keys=["loc", "scale", "belief"],
        distribution_class=Policy,
        return_log_prob=True,
    )
    critic = TensorDictModule(Layer(batch.critic), ["state"], ["state_value"])
    arguments = _arguments(settings, "gamma") | {"imagination_horizon": batch.mask.shape[1]}
    if settings.get("continuation_model"):
        head = Layer(batch.continue_head, torch.sigmoid)
        arguments["continuation_model"] = TensorDictModule(head, ["state"], ["continuation"])
    loss = getattr(objectives, name)(actor, critic, _imagination(batch), **arguments)
    loss.make_value_estimator(gamma=settings["gamma"], lmbda=settings["lmbda"])
    starts = {"state": batch.observation[:, 0], "belief": batch.noise.flatten(1)}
    return dict(loss(TensorDict(starts, [len(batch.mask)]))[0])


def _critic_loss(name: str, batch: Batch, settings: Settings) -> Any:
    kind, is_slow = getattr(objectives, name), settings.get("slow_critic_regularization")
    heads = {"state_value": Layer(batch.critic, delayed=batch.target_critic if is_slow else None)}
    if settings["value_loss"] == "two_hot":
        weight = batch.bin_head[: settings["num_value_bins"]]
        heads[_logits_key(kind, "state_value_logits", "state_value")] = Layer(
            weight, delayed=weight
        )
    modules = [TensorDictModule(head, ["state"], [key]) for key, head in heads.items()]
    loss = kind(TensorDictSequential(*modules), **_arguments(settings))
    if is_slow:
        loss.target_value_model_params.data.zero_()
    return loss


def run_value(name: str, batch: Batch, settings: Settings) -> Outputs:
    dream = {"state": batch.observation, "lambda_target": batch.returns[..., None]}
    return dict(_critic_loss(name, batch, settings)(TensorDict(dream, batch.mask.shape))[0])


def run_replay_value(batch: Batch, settings: Settings) -> Outputs:
    """A replayed state stands beside the reward that led to it, so each row has one more."""

    def later(x: Tensor) -> Tensor:
        return torch.cat([torch.zeros_like(x[:, :1]), x], 1)

    states = later(batch.observation).roll(-1, 1)
    entries = {key: later(x) for key, x in outcome(batch).items()}
    steps = {"state": states, "bootstrap": later(batch.next_values), "next": entries}
    loss = _critic_loss("DreamerV3ValueLoss", batch, settings)
    returns = {key: settings[key] for key in ("horizon", "lmbda")}
    return dict(loss.replay_value_loss(TensorDict(steps, states.shape[:2]), **returns))

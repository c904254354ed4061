"""How the value estimators are called, on given values or with a network that gives them."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.objectives import value
from torchrl.objectives.value import functional

from rlparity.adapters.torchrl.drivers.control.stand_ins import (
    call,
    gaussian_actor,
    in_one_dimension,
    outcome,
)
from rlparity.api import Declined, Outputs, Settings
from rlparity.families import Batch
from rlparity.families.transitions import EPISODES

OF_THE_CALL = ("steps_to_next_obs", "value_network")
"""Settings of our own, which say how it is called."""
MOST_BYTES = 4 * 2**30


class Multiple(torch.nn.Module):
    """A value network that multiplies its input by its one weight."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.weight * x


def rollout(batch: Batch, settings: Settings) -> Any:
    following = {"state_value": batch.next_values[..., None], **outcome(batch)}
    data = TensorDict({"state_value": batch.values[..., None], "next": following}, batch.mask.shape)
    if settings["steps_to_next_obs"]:
        data["steps_to_next_obs"] = batch.steps_ahead
    return data


def built(name: str, settings: Settings, **more: Any) -> Any:
    network = None
    if settings["value_network"]:
        network = TensorDictModule(Multiple(), ["signal"], ["state_value"])
    arguments = {key: each for key, each in settings.items() if key not in OF_THE_CALL}
    return getattr(value, name)(value_network=network, **arguments, **more)


def estimates(estimator: Any, data: Any, settings: Settings) -> Outputs:
    """A delayed copy of the network has twice its weight, and gets half of each next value."""
    estimator, parameters = estimator.to(data["next", "reward"].dtype), {}
    for each in (data, data["next"]) if settings["value_network"] else ():
        each.rename_key_("state_value", "signal")
    if settings["value_network"] == "with a delayed copy":
        own = TensorDict.from_module(estimator.value_network).detach()
        parameters = {"params": own, "target_params": own.apply(lambda weight: 2 * weight)}
        data["next", "signal"] = data["next", "signal"] / 2
    run = partial(call, partial(estimator, **parameters))
    if settings.get("time_dim") is None:
        data = run(data)
    else:  # Each of its values says that time comes first.
        data = run(data.transpose(0, 1).contiguous()).transpose(0, 1)
    return {name: data[name][..., 0] for name in ("advantage", "value_target")}


def run_estimator(name: str, batch: Batch, settings: Settings) -> Outputs:
    return estimates(built(name, settings), rollout(batch, settings), settings)


def run_with_a_network(run: Callable[..., Outputs], batch: Batch, settings: Settings) -> Outputs:
    """With a budget for every truncation, no step is dropped."""
    arguments = dict(settings)
    if "shifted_budget" in inspect.signature(value.GAE).parameters:
        arguments["shifted_budget"] = batch.mask.shape[1] + 1
    if settings.get("num_chunks"):  # The two exclude each other.
        arguments["value_chunk_size"] = None
    return run(batch, arguments)


def run_team_gae(batch: Batch, settings: Settings) -> Outputs:
    """The batch's values are the second agent's. The first has others, and shares the rewards."""
    estimator, data = built("MultiAgentGAE", settings), rollout(batch, settings)
    for each in (data, data["next"]):
        each["state_value"] = torch.stack([3 * each["state_value"] + 1, each["state_value"]], -2)
    return {name: x[..., 1] for name, x in estimates(estimator, data, settings).items()}


def _convolved_bytes(batch: Batch, settings: Settings) -> float:
    """Vectorised, each padding slot is an episode, and is convolved at the longest one's length."""
    longest, decay = int(batch.mask.sum(1).max()), settings["gamma"] * settings["lmbda"]
    taps = min(longest, math.log(1e-7, decay)) if 0 < decay < 1 else longest
    return float(int((~batch.mask).sum()) * longest * taps * batch.values.element_size())


def run_masked_gae(batch: Batch, settings: Settings) -> Outputs:
    if settings["vectorized"] and _convolved_bytes(batch, settings) > MOST_BYTES:
        raise Declined("it would take too much memory")
    estimator, data = built("GAE", settings), rollout(batch, settings)
    if not batch.omit_mask:
        estimator.set_keys(valid=("collector", "mask"))
        data["collector", "mask"] = batch.mask
    return estimates(estimator, data, settings)


def in_other_form(run: Callable[..., Outputs], batch: Batch, settings: Settings) -> Outputs:
    return run(batch, {**settings, "vectorized": not settings["vectorized"]})


def end_to_end(run: Callable[..., Outputs], batch: Batch, settings: Settings) -> Outputs:
    """The rows in one dimension of time, each ending in a truncation, as a slice sampler's do."""
    ends = torch.cat([batch.truncated[:, :-1], torch.ones_like(batch.truncated[:, :1])], 1)
    return in_one_dimension(lambda flat: run(flat, settings), batch, EPISODES, truncated=ends)


def run_td1_looped(batch: Batch, settings: Settings) -> Outputs:
    after, gamma = rollout(batch, settings)["next"], settings["gamma"]
    if settings["steps_to_next_obs"]:
        gamma = gamma ** batch.steps_ahead[..., None].to(batch.reward.dtype)
    inputs = (after[name] for name in ("state_value", "reward", "done", "terminated"))
    return {"value_target": functional.td1_return_estimate(gamma, *inputs)[..., 0]}


def run_vtrace(batch: Batch, settings: Settings) -> Outputs:
    actor, data = gaussian_actor(), rollout(batch, settings)
    estimator = built("VTrace", settings, actor_network=actor)
    data["observation"], data["action"] = batch.observation, batch.action
    data[estimator.tensor_keys.sample_log_prob] = batch.old_logp
    with TensorDict.from_module(actor).apply(lambda _: batch.actor).to_module(actor):
        return estimates(estimator, data, settings)

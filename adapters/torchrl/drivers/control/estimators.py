"""How the value estimators are called, on values computed beforehand."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.objectives import value
from torchrl.objectives.value import functional

from rlparity.adapters.torchrl.drivers.control.stand_ins import call, gaussian_actor, outcome
from rlparity.api import Outputs, Settings
from rlparity.families import Batch


def rollout(batch: Batch) -> Any:
    following = {"state_value": batch.next_values[..., None], **outcome(batch)}
    return TensorDict({"state_value": batch.values[..., None], "next": following}, batch.mask.shape)


def estimates(data: Any) -> Outputs:
    return {name: data[name][..., 0] for name in ("advantage", "value_target")}


def run_estimator(name: str, batch: Batch, settings: Settings) -> Outputs:
    return estimates(getattr(value, name)(value_network=None, **settings)(rollout(batch)))


def run_with_a_network(batch: Batch, settings: Settings) -> Outputs:
    """Each observation is its own value. With a budget for every truncation, no step is dropped."""
    network = TensorDictModule(torch.nn.Identity(), ["observation"], ["state_value"])
    has_budget = "shifted_budget" in inspect.signature(value.GAE).parameters
    budget = {"shifted_budget": batch.mask.shape[1] + 1} if has_budget else {}
    data = rollout(batch)
    for each in (data, data["next"]):
        each.rename_key_("state_value", "observation")
    return estimates(value.GAE(value_network=network, **settings, **budget)(data))


def run_masked_gae(batch: Batch, settings: Settings) -> Outputs:
    estimator, data = value.GAE(value_network=None, **settings), rollout(batch)
    if not batch.omit_mask:
        estimator.set_keys(valid=("collector", "mask"))
        data["collector", "mask"] = batch.mask
    return estimates(estimator(data))


def in_other_form(run: Callable[..., Outputs], batch: Batch, settings: Settings) -> Outputs:
    return run(batch, {**settings, "vectorized": not settings["vectorized"]})


def run_td1_looped(batch: Batch, settings: Settings) -> Outputs:
    after = rollout(batch)["next"]
    inputs = (after[name] for name in ("state_value", "reward", "done", "terminated"))
    return {"value_target": functional.td1_return_estimate(settings["gamma"], *inputs)[..., 0]}


def run_vtrace(batch: Batch, settings: Settings) -> Outputs:
    actor, data = gaussian_actor(), rollout(batch)
    estimator = value.VTrace(actor_network=actor, value_network=None, **settings)
    data["observation"], data["action"] = batch.observation, batch.action
    data[estimator.tensor_keys.sample_log_prob] = batch.old_logp
    with TensorDict.from_module(actor).apply(lambda _: batch.actor).to_module(actor):
        return estimates(call(estimator, data))

"""How a target's output becomes the toy's loss: as the policy loss, or as a penalty beside one."""

from collections.abc import Callable

import torch

from rlparity.families import Domain, Family, Tensors
from rlparity.families.case import Measurement
from rlparity.model.toy import Calibration, Toy
from rlparity.references import KL, PPO, Reference
from rlparity.toy.tabular import Loss, LossFailed, Policy, Samples

Measure = Callable[[Tensors], Measurement]
Standard = Callable[[Reference, Tensors], Measurement]
"""Evaluates a reference on the toy's batch."""
_POLICY_LOSS = PPO(clip_low=0.2, clip_high=0.2, aggregation="token_mean")
_PENALTY = KL(estimator="k3", aggregation="token_mean")


def can_feed(family: Family, domain: Domain) -> bool:
    return "logp" in family.by_name and not domain.pairs and domain.padding != "none"


def calibrate(measure: Measure, standard: Standard, toy: Toy) -> Calibration:
    """Found by trying, since a driver may read fields that this output does not depend on."""
    policy = Policy.uniform()
    batch = Samples(policy, toy, torch.Generator().manual_seed(0)).batch(policy)
    size = _size(seen := measure(batch))
    flipped = {name: -batch[name] for name in ("advantages", "rewards", "token_rewards")}
    if size and not torch.equal(seen.gradients["logp"], _on_logp(measure(batch | flipped))):
        return Calibration(role="policy", scale=size / (_size(standard(_POLICY_LOSS, batch)) or 1))
    drift = 0.1 * batch["mask"]
    drifted = batch | {k: batch[k] - drift for k in ("old_logp", "ref_logp", "rollout_logp")}
    size = _size(moved := measure(drifted))
    if size and not torch.equal(seen.value, moved.value):
        return Calibration(role="penalty", scale=size / _size(standard(_PENALTY, drifted)))
    raise LossFailed("it is neither a policy loss nor a penalty on the tokens' log-probs")


def as_loss(measure: Measure, standard: Standard, calibration: Calibration, toy: Toy) -> Loss:
    def loss(batch: Tensors) -> Tensors:
        weight = (toy.beta if calibration.role == "penalty" else 1.0) / calibration.scale
        gradients = {name: weight * g for name, g in measure(batch).gradients.items()}
        if calibration.role == "penalty":
            gradients["logp"] = gradients.get("logp", 0) + _on_logp(standard(_POLICY_LOSS, batch))
        return gradients

    return loss


def _on_logp(measured: Measurement) -> torch.Tensor:
    return measured.gradients.get("logp", torch.zeros(()))


def _size(measured: Measurement) -> float:
    return float(_on_logp(measured).abs().sum().nan_to_num(0, 0))

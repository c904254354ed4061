"""Behaviour cloning, the Decision Transformers and GAIL."""

from typing import Any

import torch
from tensordict.nn import TensorDictModule
from torchrl import objectives

from rlparity.adapters.torchrl.control_declare import GIVEN_NOISE, loss_target, option, reduced
from rlparity.adapters.torchrl.control_networks import (
    Network,
    deterministic_actor,
    evaluate,
    gaussian_actor,
    given_draws,
    kept,
    kept_loss,
    steps,
    use_weights,
)
from rlparity.api import Claim, Outputs, Release, Settings, Target
from rlparity.families import Batch
from rlparity.families.transitions import ACTION_SIZE
from rlparity.references import Reference
from rlparity.references.control.imitation import ActionLikelihood, ActionRegression, Discriminator
from rlparity.references.control.off_policy import SoftEntropy, Temperature


def run_bc(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, gaussian_actor(), **settings)
    use_weights(loss, actor=batch.actor)
    return evaluate(loss, steps(batch, settings, action=batch.action))


def run_bc_deterministic(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, deterministic_actor(), **settings)
    use_weights(loss, actor=batch.controller)
    return evaluate(loss, steps(batch, settings, action=batch.action))


def run_dt(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, deterministic_actor(), **settings)
    use_weights(loss, actor=batch.controller)
    return evaluate(loss, steps(batch, settings, action=batch.action))


def run_online_dt(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, gaussian_actor(given_noise=True), **settings)
    use_weights(loss, actor=batch.actor, log_alpha=batch.log_alpha)
    return evaluate(loss, steps(batch, settings, action=batch.action, noise=batch.noise))


@kept
def discriminator_network() -> Any:
    return TensorDictModule(Network(torch.sigmoid), ["observation", "action"], ["d_logits"])


def run_gail(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, discriminator_network(), **settings)
    use_weights(loss, discriminator=batch.discriminator)
    data = steps(batch, settings, action=batch.action)
    data["collector_observation"] = batch.policy_observation
    data["collector_action"] = batch.policy_action
    if not settings["use_grad_penalty"]:
        return evaluate(loss, data)
    with given_draws(torch, "rand", batch.mixture[..., None]):
        return evaluate(loss, data)


def likelihood(settings: Settings) -> Reference:
    return reduced(ActionLikelihood, settings)


def regression(settings: Settings) -> Reference:
    return reduced(
        ActionRegression,
        settings,
        distance=settings["loss_function"] or "l2",
        coordinates="sum" if settings["reduction"] == "sum" else "mean",
    )


def bc(release: Release) -> Target:
    claim = Claim(likelihood, "BCLoss docstring: −E[log π(a_expert | s)]")
    description = "Behaviour cloning of a Gaussian policy"
    return loss_target(release, objectives.BCLoss, run_bc, description, {"loss_bc": claim}, {})


def bc_deterministic(release: Release) -> Target:
    return loss_target(
        release,
        objectives.BCLoss,
        run_bc_deterministic,
        "Behaviour cloning of a deterministic policy",
        {"loss_bc": Claim(regression, "BCLoss: `loss_function`, or else the squared error")},
        option(objectives.BCLoss, "loss_function", ["l1", "smooth_l1"]),
        reductions=["sum"],
    )


def dt(release: Release) -> Target:
    return loss_target(
        release,
        objectives.DTLoss,
        run_dt,
        "Decision Transformer",
        {"loss": Claim(regression, "DTLoss docstring, and the paper that it names")},
        option(objectives.DTLoss, "loss_function", ["l1", "smooth_l1"]),
        reductions=["sum"],
    )


def online_dt(release: Release) -> Target:
    basis = "OnlineDTLoss docstring: arXiv 2202.05607"
    claims = {
        "loss_log_likelihood": Claim(likelihood, basis),
        "loss_entropy": Claim(lambda s: reduced(SoftEntropy, s), basis),
        "loss_alpha": Claim(lambda s: reduced(Temperature, s, target_entropy=-ACTION_SIZE), basis),
    }
    loss, description = objectives.OnlineDTLoss, "Online Decision Transformer"
    return loss_target(
        release, loss, run_online_dt, description, claims, {}, stand_ins=[GIVEN_NOISE]
    )


def gail(release: Release) -> Target:
    def discriminator(settings: Settings) -> Reference:
        penalty = settings["gp_lambda"] if settings["use_grad_penalty"] else 0.0
        return reduced(Discriminator, settings, penalty=penalty)

    loss = objectives.GAILLoss
    return loss_target(
        release,
        loss,
        run_gail,
        "GAIL's discriminator",
        {"loss": Claim(discriminator, "GAILLoss docstring, and the paper that it names")},
        option(loss, "use_grad_penalty", [True]) | option(loss, "gp_lambda", invalid=[-1.0]),
        reductions=["sum"],
        stand_ins=["the gradient penalty's mixing weights: one a step, part of the batch"],
    )

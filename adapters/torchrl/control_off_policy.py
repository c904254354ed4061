"""DDPG, TD3, TD3+BC, SAC and CrossQ."""

from functools import partial
from typing import Any

import torch
from tensordict.nn import TensorDictModule
from torchrl import objectives

from rlparity.adapters.torchrl.control_declare import (
    GIVEN_NOISE,
    bellman,
    discount,
    loss_target,
    option,
    reduced,
)
from rlparity.adapters.torchrl.control_networks import (
    Network,
    deterministic_actor,
    evaluate,
    gaussian_actor,
    given_draws,
    kept,
    kept_loss,
    outcome,
    q_network,
    steps,
    use_weights,
)
from rlparity.api import Claim, Domain, Option, Outputs, Release, Settings, Target
from rlparity.families import Batch
from rlparity.families.transitions import ACTION_SIZE
from rlparity.references import Reference
from rlparity.references.control.off_policy import (
    DDPGCritic,
    DeterministicActor,
    SoftActor,
    SoftCritic,
    SoftValue,
    TD3Critic,
    Temperature,
)
from rlparity.references.control.offline import RegularisedActor
from rlparity.references.core.reference import from_code

SMOOTHING_NOISE = "the noise on the target policy's action, which is part of the batch"


def transitions(batch: Batch, settings: Settings) -> Any:
    following = {"observation": batch.next_observation, **outcome(batch)}
    return steps(batch, settings, action=batch.action, next=following)


def transitions_with_noise(batch: Batch, settings: Settings) -> Any:
    data = transitions(batch, settings)
    data["noise"], data["next", "noise"] = batch.noise, batch.next_noise
    return data


def run_ddpg(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, deterministic_actor(), q_network(), **settings)
    use_weights(loss, actor=batch.controller, value=batch.q[0], target_value=batch.target_q[0])
    if settings["delay_actor"]:
        use_weights(loss, target_actor=batch.target_controller)
    return evaluate(loss, transitions(batch, settings))


def run_td3(name: str, batch: Batch, settings: Settings) -> Outputs:
    networks = deterministic_actor(), q_network()
    loss = kept_loss(name, *networks, bounds=(-1.0, 1.0), **settings)
    use_weights(loss, actor=batch.controller, target_actor=batch.target_controller)
    use_weights(loss, qvalue=batch.q, target_qvalue=batch.target_q)
    data = transitions(batch, settings)
    with given_draws(torch, "randn_like", batch.next_noise):
        return evaluate(loss, data)


def run_sac(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, gaussian_actor(given_noise=True), q_network(), **settings)
    use_weights(loss, actor=batch.actor, log_alpha=batch.log_alpha)
    use_weights(loss, qvalue=batch.q, target_qvalue=batch.target_q)
    return evaluate(loss, transitions_with_noise(batch, settings))


def run_crossq(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, gaussian_actor(given_noise=True), q_network(), **settings)
    use_weights(loss, actor=batch.actor, log_alpha=batch.log_alpha, qvalue=batch.q)
    return evaluate(loss, transitions_with_noise(batch, settings))


class ValueBesideNoise(Network):
    """The value loss shows the actor only what the value network reads, so that names the noise."""

    def forward(self, *inputs: torch.Tensor) -> Any:
        return super().forward(inputs[0])


@kept
def value_beside_noise() -> Any:
    return TensorDictModule(ValueBesideNoise(), ["observation", "noise"], ["state_value"])


def run_sac_value(name: str, batch: Batch, settings: Settings) -> Outputs:
    networks = gaussian_actor(given_noise=True), q_network(), value_beside_noise()
    loss = kept_loss(name, *networks, **settings)
    use_weights(loss, actor=batch.actor, log_alpha=batch.log_alpha, value=batch.critic)
    use_weights(loss, target_value=batch.critic.detach(), qvalue=batch.q)
    use_weights(loss, target_qvalue=batch.target_q)
    outputs = evaluate(loss, transitions_with_noise(batch, settings))
    return {"loss_value": outputs["loss_value"]}


def temperature_claim(reference: type[Temperature], target_entropy: float) -> Claim:
    formula = partial(reduced, reference, target_entropy=target_entropy)
    return Claim(
        partial(formula, multiplier=from_code("log_alpha")),
        'the docstring\'s `target_entropy="auto"`; taken from its code: log α in place of α',
        paper=formula,
        convention="Multiplies the entropy gap by log α where the paper has α: "
        "the gradient keeps its sign and is divided by α.",
    )


def td3_critic(settings: Settings) -> Reference:
    noise = {name: settings[name] for name in ("policy_noise", "noise_clip")}
    return bellman(TD3Critic, settings, **noise)


def td3_options(loss: type) -> dict[str, Option]:
    return {
        **discount(),
        **option(loss, "loss_function", ["l2"]),
        **option(loss, "policy_noise", [0.8]),
        **option(loss, "noise_clip", [0.1], [-0.5]),
    }


def ddpg(release: Release) -> Target:
    loss, basis = objectives.DDPGLoss, "DDPGLoss docstring"
    return loss_target(
        release,
        loss,
        run_ddpg,
        "Deep deterministic policy gradient",
        {
            "loss_value": Claim(
                lambda s: bellman(DDPGCritic, s, target_actor=s["delay_actor"]), basis
            ),
            "loss_actor": Claim(lambda s: reduced(DeterministicActor, s), basis),
        },
        discount() | option(loss, "loss_function", ["l1"]) | option(loss, "delay_actor", [True]),
    )


def td3(release: Release) -> Target:
    loss, basis = objectives.TD3Loss, "TD3Loss docstring"
    return loss_target(
        release,
        loss,
        run_td3,
        "Twin delayed DDPG",
        {
            "loss_qvalue": Claim(td3_critic, basis),
            "loss_actor": Claim(lambda s: reduced(DeterministicActor, s), basis),
        },
        td3_options(loss),
        stand_ins=[SMOOTHING_NOISE],
    )


def td3_bc(release: Release) -> Target:
    loss, basis = objectives.TD3BCLoss, "TD3BCLoss docstring: arXiv 2106.06860"
    return loss_target(
        release,
        loss,
        run_td3,
        "TD3 with a behaviour cloning term",
        {
            "loss_actor": Claim(lambda s: reduced(RegularisedActor, s, alpha=s["alpha"]), basis),
            "loss_qvalue": Claim(td3_critic, basis),
        },
        td3_options(loss) | option(loss, "alpha", [0.5]),
        reductions=["sum"],
        stand_ins=[SMOOTHING_NOISE],
    )


def sac(release: Release) -> Target:
    loss, basis = objectives.SACLoss, "SACLoss docstring: arXiv 1812.05905"
    return loss_target(
        release,
        loss,
        run_sac,
        "Soft actor-critic, without a value network",
        {
            "loss_actor": Claim(lambda s: reduced(SoftActor, s), basis),
            "loss_qvalue": Claim(lambda s: bellman(SoftCritic, s), basis),
            "loss_alpha": temperature_claim(Temperature, -ACTION_SIZE),
        },
        {
            **discount(),
            **option(loss, "loss_function", ["l2"]),
            **option(loss, "skip_done_states", [True]),
        },
        stand_ins=[GIVEN_NOISE],
    )


def crossq(release: Release) -> Target:
    loss, basis = objectives.CrossQLoss, "CrossQLoss docstring, and the paper that it names"
    return loss_target(
        release,
        loss,
        run_crossq,
        "CrossQ: soft actor-critic with no target network, here with no batch normalisation",
        {
            "loss_actor": Claim(lambda s: reduced(SoftActor, s), basis),
            "loss_qvalue": Claim(lambda s: bellman(SoftCritic, s, target_network=False), basis),
            "loss_alpha": temperature_claim(Temperature, -ACTION_SIZE),
        },
        discount() | option(loss, "loss_function", ["l2"]),
        stand_ins=[GIVEN_NOISE],
    )


def sac_value(release: Release) -> Target:
    loss = objectives.SACLoss
    return loss_target(
        release,
        loss,
        run_sac_value,
        "The value loss of soft actor-critic with a value network",
        {
            "loss_value": Claim(
                lambda s: reduced(SoftValue, s, distance=s["loss_function"]),
                "SACLoss docstring: arXiv 1801.01290",
            )
        },
        option(loss, "loss_function"),
        reductions=["sum"],
        stand_ins=[GIVEN_NOISE],
        # In this form it deals the rows out to its two critics, and refuses an odd number.
        domain=Domain(pairs=True),
    )

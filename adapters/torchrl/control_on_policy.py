"""PPO in its three forms, A2C and REINFORCE, on advantages computed beforehand."""

from typing import Any

from torchrl import objectives

from rlparity.adapters.torchrl.control_declare import loss_target, option, reduced
from rlparity.adapters.torchrl.control_networks import (
    evaluate,
    gaussian_actor,
    kept_loss,
    new_loss,
    steps,
    use_weights,
    value_network,
)
from rlparity.api import Claim, Option, Outputs, Release, Settings, Target
from rlparity.families import Batch
from rlparity.references import Reference
from rlparity.references.control.on_policy import (
    AdaptedBeta,
    CriticLoss,
    EntropyBonus,
    KLPenalty,
    PolicyGradient,
    Surrogate,
)
from rlparity.references.core.reference import from_code

# What the docstrings give for the constructors' None.
ENTROPY_COEFF = 0.01
CRITIC_COEFF = 1.0


def rollout(loss: Any, batch: Batch, settings: Settings) -> Any:
    use_weights(loss, actor=batch.actor, critic=batch.critic)
    data = steps(batch, settings, action=batch.action, advantage=batch.advantages[..., None])
    data["value_target"] = batch.returns[..., None]
    if settings["clip_value"]:
        data["state_value"] = batch.values[..., None]
    return data


def run_policy_gradient(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, gaussian_actor(), value_network(), **settings)
    return evaluate(loss, rollout(loss, batch, settings))


def run_ppo(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, gaussian_actor(), value_network(), **settings)
    data = rollout(loss, batch, settings)
    data[loss.tensor_keys.sample_log_prob] = batch.old_logp
    return evaluate(loss, data)


def run_kl_penalty(name: str, batch: Batch, settings: Settings) -> Outputs:
    # A new one each time: a call changes its beta.
    loss = new_loss(name, gaussian_actor(), value_network(), **settings)
    data = rollout(loss, batch, settings)
    data[loss.tensor_keys.sample_log_prob] = batch.old_logp
    data["loc"], data["scale"] = batch.old_loc, batch.old_scale
    return {**evaluate(loss, data), "beta": loss.beta}


def surrogate(settings: Settings) -> Reference:
    normalised = {"std": "sample", "std_floor": from_code(1e-6)}
    fields = normalised if settings.get("normalize_advantage") else {}
    return reduced(Surrogate, settings, clip=settings.get("clip_epsilon"), **fields)


def entropy_bonus(settings: Settings) -> Reference:
    return reduced(EntropyBonus, settings, coefficient=settings["entropy_coeff"] or ENTROPY_COEFF)


def critic_loss(settings: Settings) -> Reference:
    return reduced(
        CriticLoss,
        settings,
        distance=settings["loss_critic_type"],
        coefficient=settings.get("critic_coeff") or CRITIC_COEFF,
        clip=settings["clip_value"],
    )


def adapted_beta(settings: Settings) -> AdaptedBeta:
    return AdaptedBeta(
        beta=settings["beta"],
        target=settings["dtarg"],
        increment=settings["increment"],
        decrement=settings["decrement"],
    )


def side_claims(loss: type) -> dict[str, Claim]:
    return {
        "loss_critic": Claim(critic_loss, f"{loss.__name__} docstring: `loss_critic_type`"),
        "loss_entropy": Claim(entropy_bonus, f"{loss.__name__} docstring: `entropy_coeff`"),
    }


def critic_options(loss: type, varied: bool = True) -> dict[str, Option]:
    """PPO's three forms share this code, so one of them varies its settings."""
    return {
        **option(loss, "loss_critic_type", ["l2", "l1"] if varied else []),
        **option(loss, "clip_value", [0.3] if varied else [], [-0.3] if varied else []),
    }


def side_options(loss: type, varied: bool = True) -> dict[str, Option]:
    return {
        **critic_options(loss, varied),
        **option(loss, "critic_coeff", [0.5] if varied else []),
        **option(loss, "entropy_coeff", [0.3] if varied else []),
    }


def clip_ppo(release: Release) -> Target:
    loss = objectives.ClipPPOLoss
    return loss_target(
        release,
        loss,
        run_ppo,
        "PPO with a clipped ratio",
        {
            "loss_objective": Claim(
                surrogate, "ClipPPOLoss docstring; taken from its code: the std's floor"
            ),
            **side_claims(loss),
        },
        {
            **option(loss, "clip_epsilon", [0.05], [-0.2]),
            **option(loss, "normalize_advantage", [True]),
            **side_options(loss),
        },
    )


def ppo(release: Release) -> Target:
    loss = objectives.PPOLoss
    return loss_target(
        release,
        loss,
        run_ppo,
        "PPO's surrogate with no clip and no penalty",
        {"loss_objective": Claim(surrogate, "PPOLoss docstring"), **side_claims(loss)},
        side_options(loss, varied=False),
    )


def kl_penalty_ppo(release: Release) -> Target:
    loss, basis = objectives.KLPENPPOLoss, "KLPENPPOLoss docstring, and section 4 of the PPO paper"
    return loss_target(
        release,
        loss,
        run_kl_penalty,
        "PPO with an adaptive KL penalty; `beta` is the coefficient after the call",
        {
            "loss_objective": Claim(
                lambda s: reduced(KLPenalty, s, schedule=adapted_beta(s)), basis
            ),
            "beta": Claim(adapted_beta, basis),
            **side_claims(loss),
        },
        {
            **option(loss, "beta", [0.3], [-1.0]),
            **option(loss, "dtarg", [0.06]),
            **option(loss, "increment", invalid=[0.5]),
            **option(loss, "decrement", invalid=[2.0]),
            **side_options(loss, varied=False),
        },
    )


def a2c(release: Release) -> Target:
    loss = objectives.A2CLoss
    objective = Claim(lambda s: reduced(PolicyGradient, s), "A2CLoss docstring: arXiv 1602.01783")
    claims = {"loss_objective": objective, **side_claims(loss)}
    description = "Advantage actor-critic"
    return loss_target(release, loss, run_policy_gradient, description, claims, side_options(loss))


def reinforce(release: Release) -> Target:
    loss, basis = objectives.ReinforceLoss, "ReinforceLoss docstring: Williams 1992"
    claims = {
        "loss_actor": Claim(lambda s: reduced(PolicyGradient, s), basis),
        "loss_value": Claim(critic_loss, "ReinforceLoss docstring: `loss_critic_type`"),
    }
    description = "REINFORCE with a critic"
    return loss_target(
        release, loss, run_policy_gradient, description, claims, critic_options(loss)
    )

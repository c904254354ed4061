"""IQL and CQL."""

from functools import partial

import torch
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
    evaluate,
    gaussian_actor,
    given_draws,
    kept_loss,
    q_network,
    use_weights,
    value_network,
)
from rlparity.adapters.torchrl.control_off_policy import (
    temperature_claim,
    transitions,
    transitions_with_noise,
)
from rlparity.api import Claim, Domain, Outputs, Release, Settings, Target
from rlparity.families import Batch
from rlparity.families.transitions import ACTION_SIZE
from rlparity.references import Reference, Sum, TokenLoss
from rlparity.references.control.imitation import ActionLikelihood
from rlparity.references.control.off_policy import SoftActor, SoftCritic, SoftEntropy, Temperature
from rlparity.references.control.offline import (
    AdvantageWeighted,
    Conservative,
    Expectile,
    ImplicitCritic,
    LagrangeConservative,
    LagrangeMultiplier,
)

SAMPLED_ACTIONS = (
    "two sampled actions a step (`num_random`): the uniform ones are part of the batch, "
    "and the policy's share the step's noise"
)
# Before 0.15 CQL's memory grows with the square of the number of steps.
SMALL = Domain(max_rows=16, max_width=32)


def run_iql(name: str, batch: Batch, settings: Settings) -> Outputs:
    loss = kept_loss(name, gaussian_actor(), q_network(), value_network(), **settings)
    use_weights(loss, actor=batch.actor, value=batch.critic)
    use_weights(loss, qvalue=batch.q, target_qvalue=batch.target_q)
    return evaluate(loss, transitions(batch, settings))


def run_cql(name: str, batch: Batch, settings: Settings) -> Outputs:
    networks = gaussian_actor(given_noise=True), q_network()
    samples = batch.uniform_actions.shape[2]
    loss = kept_loss(name, *networks, num_random=samples, **settings)
    use_weights(loss, actor=batch.actor, log_alpha=batch.log_alpha)
    use_weights(loss, qvalue=batch.q, target_qvalue=batch.target_q)
    if loss.with_lagrange:
        use_weights(loss, log_alpha_prime=batch.log_alpha_prime)
    data = transitions_with_noise(batch, settings)
    with given_draws(torch.Tensor, "uniform_", batch.uniform_actions.flatten(1, 2)):
        return evaluate(loss, data)


def run_cql_lagrange(name: str, batch: Batch, settings: Settings) -> Outputs:
    outputs = run_cql(name, batch, {**settings, "with_lagrange": True})
    return {key: outputs[key] for key in ("loss_cql", "loss_alpha_prime")}


def iql(release: Release) -> Target:
    loss, basis = objectives.IQLLoss, "IQLLoss docstring: arXiv 2110.06169"
    return loss_target(
        release,
        loss,
        run_iql,
        "Implicit Q-learning",
        {
            "loss_actor": Claim(
                lambda s: reduced(AdvantageWeighted, s, beta=s["temperature"]), basis
            ),
            "loss_qvalue": Claim(lambda s: bellman(ImplicitCritic, s), basis),
            "loss_value": Claim(lambda s: reduced(Expectile, s, expectile=s["expectile"]), basis),
        },
        {
            **discount(),
            **option(loss, "loss_function", ["l2"]),
            **option(loss, "temperature", [3.0]),
            **option(loss, "expectile", [0.8], [1.5]),
        },
    )


def conservative(settings: Settings) -> Reference:
    temperature, weight = settings["temperature"], settings["min_q_weight"]
    return reduced(Conservative, settings, temperature=temperature, weight=weight)


def constrained(reference: type[TokenLoss], settings: Settings) -> Reference:
    fields = {"temperature": settings["temperature"], "weight": settings["min_q_weight"]}
    return reduced(reference, settings, threshold=settings["lagrange_thresh"], **fields)


def cloning_with_entropy(settings: Settings) -> Reference:
    return Sum(first=reduced(ActionLikelihood, settings), second=reduced(SoftEntropy, settings))


def cql(release: Release) -> Target:
    loss, basis = objectives.CQLLoss, "CQLLoss docstring: arXiv 2006.04779, with its authors' code"
    return loss_target(
        release,
        loss,
        run_cql,
        "Conservative Q-learning, without a Lagrange multiplier",
        {
            "loss_cql": Claim(conservative, basis),
            "loss_qvalue": Claim(
                lambda s: bellman(SoftCritic, s, entropy=not s["deterministic_backup"]), basis
            ),
            "loss_actor": Claim(lambda s: reduced(SoftActor, s), basis),
            "loss_actor_bc": Claim(cloning_with_entropy, basis),
            "loss_alpha": temperature_claim(Temperature, -ACTION_SIZE),
        },
        {
            **discount(),
            **option(loss, "loss_function"),
            **option(loss, "temperature", [0.5], [-1.0]),
            **option(loss, "min_q_weight", [5.0]),
            **option(loss, "deterministic_backup", [False]),
        },
        stand_ins=[GIVEN_NOISE, SAMPLED_ACTIONS],
        domain=SMALL,
    )


def cql_lagrange(release: Release) -> Target:
    loss, basis = objectives.CQLLoss, "CQLLoss docstring: `with_lagrange`"
    scaled = {
        "loss_cql": Claim(partial(constrained, LagrangeConservative), basis),
        "loss_alpha_prime": Claim(partial(constrained, LagrangeMultiplier), basis),
    }
    # Earlier docs give the multiplier's loss no formula.
    unscaled = {"loss_cql": Claim(conservative, basis), "loss_alpha_prime": Claim()}
    return loss_target(
        release,
        loss,
        run_cql_lagrange,
        "The two terms of conservative Q-learning that a Lagrange multiplier changes",
        scaled if release.at_least(0, 15) else unscaled,
        {
            **option(loss, "lagrange_thresh", [5.0]),
            **option(loss, "temperature"),
            **option(loss, "min_q_weight"),
        },
        reductions=["sum"],
        stand_ins=[GIVEN_NOISE, SAMPLED_ACTIONS],
        domain=SMALL,
    )

"""What the control losses should equal."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from rlparity.api import Claim, Release, Settings
from rlparity.families.transitions import ACTION_SIZE, ATOMS, CHOICES, PROXIMAL, SUPPORT_BOUND
from rlparity.references import Reference, Scaled, Sum, TokenLoss, from_code
from rlparity.references.control import (
    discrete,
    distributional,
    ensembles,
    off_policy,
    offline,
    on_policy,
)
from rlparity.references.control.imitation import ActionLikelihood, ActionRegression, Discriminator
from rlparity.references.core.combinators import Prioritised

# A reduction of None is documented as "mean".
AGGREGATIONS = {None: "token_mean", "mean": "token_mean", "sum": "token_sum", "none": "per_token"}

# What the docstrings give for the constructors' None.
ENTROPY_COEFF = 0.01
CRITIC_COEFF = 1.0
AGENTS = 2


def reduced(reference: type[TokenLoss], settings: Settings, **conventions: Any) -> Reference:
    fields: dict[str, Any] = {"aggregation": AGGREGATIONS[settings["reduction"]], **conventions}
    loss = reference(**fields)
    return Prioritised(inner=loss) if settings.get("priority_weight") else loss


def discounting(settings: Settings) -> dict[str, Any]:
    return {"gamma": settings["gamma"], "multi_step": settings.get("steps_to_next_obs", False)}


def bellman(reference: type[TokenLoss], settings: Settings, **conventions: Any) -> Reference:
    shared = {**discounting(settings), "distance": settings["loss_function"]}
    return reduced(reference, settings, **shared, **conventions)


def regression(settings: Settings) -> Reference:
    return reduced(
        ActionRegression,
        settings,
        distance=settings["loss_function"] or "l2",
        coordinates="sum" if settings["reduction"] == "sum" else "mean",
    )


def surrogate(settings: Settings, agents: int = 1) -> Reference:
    normalised: dict[str, Any] = {"std": "sample", "std_floor": from_code(1e-6), "agents": agents}
    fields = normalised if settings.get("normalize_advantage") else {}
    fields["clip"] = settings.get("clip_epsilon")
    proximal = PROXIMAL if settings.get("delay_actor") else None
    if (cap := settings.get("max_importance_ratio")) or proximal:
        return reduced(on_policy.DecoupledSurrogate, settings, proximal=proximal, cap=cap, **fields)
    return reduced(on_policy.Surrogate, settings, **fields)


def entropy_bonus(settings: Settings) -> Reference:
    coefficient = (settings["entropy_coeff"] or ENTROPY_COEFF) * settings.get("entropy_bonus", True)
    return reduced(on_policy.EntropyBonus, settings, coefficient=coefficient)


def critic_loss(settings: Settings) -> Reference:
    return reduced(
        on_policy.CriticLoss,
        settings,
        distance=settings["loss_critic_type"],
        coefficient=settings.get("critic_coeff") or CRITIC_COEFF,
        clip=settings["clip_value"],
    )


def adapted_beta(settings: Settings) -> on_policy.AdaptedBeta:
    return on_policy.AdaptedBeta(
        beta=settings["beta"],
        target=settings["dtarg"],
        increment=settings["increment"],
        decrement=settings["decrement"],
    )


def kl_penalty(settings: Settings) -> Reference:
    cap = settings.get("max_importance_ratio")
    return reduced(on_policy.KLPenalty, settings, schedule=adapted_beta(settings), cap=cap)


def _with_its_anchor(formula: Callable[[Settings], Reference], settings: Settings) -> Reference:
    if settings.get("delay_actor"):
        return on_policy.AgainstTheProximal(inner=formula(settings), proximal=PROXIMAL)
    return formula(settings)


def side_claims(loss: str) -> dict[str, Claim]:
    return {
        "loss_critic": Claim(critic_loss, f"{loss} docstring: `loss_critic_type`"),
        "loss_entropy": Claim(entropy_bonus, f"{loss} docstring: `entropy_coeff`"),
    }


def temperature(reference: type[TokenLoss], settings: Settings, **conventions: Any) -> Reference:
    """Only a loss for discrete actions has a weight, for the entropy of a uniform choice."""
    target, weight = settings.get("target_entropy", "auto"), settings.get("target_entropy_weight")
    if target == "auto":
        target = -ACTION_SIZE if weight is None else weight * math.log(CHOICES)
    return reduced(reference, settings, target_entropy=target, **conventions)


def temperature_claim(reference: type[off_policy.Temperature]) -> Claim:
    formula = partial(temperature, reference)
    return Claim(
        partial(formula, multiplier=from_code("log_alpha")),
        'the docstring\'s `target_entropy="auto"`; taken from its code: log α in place of α',
        paper=formula,
        convention="Multiplies the entropy gap by log α where the paper has α: "
        "the gradient keeps its sign and is divided by α.",
    )


def td3_critic(settings: Settings) -> Reference:
    noise = {name: settings[name] for name in ("policy_noise", "noise_clip")}
    return bellman(off_policy.TD3Critic, settings, **noise)


def truncated_quantiles(settings: Settings) -> Reference:
    dropped = settings["top_quantiles_to_drop_per_net"]
    return reduced(
        distributional.TruncatedQuantiles, settings, **discounting(settings), dropped=dropped
    )


def categorical_dqn(settings: Settings) -> Reference:
    support = {"bound": SUPPORT_BOUND, "atoms": ATOMS}
    return reduced(distributional.CategoricalDQN, settings, **discounting(settings), **support)


def conservative(reference: type[TokenLoss], settings: Settings, **conventions: Any) -> Reference:
    shared = {"temperature": settings["temperature"], "weight": settings["min_q_weight"]}
    return reduced(reference, settings, **shared, **conventions)


def constrained(reference: type[TokenLoss], settings: Settings) -> Reference:
    return conservative(reference, settings, threshold=settings["lagrange_thresh"])


def cloning_with_entropy(settings: Settings) -> Reference:
    return Sum(
        first=reduced(ActionLikelihood, settings), second=reduced(off_policy.SoftEntropy, settings)
    )


def discriminator(mixes: str, settings: Settings) -> Reference:
    penalty = settings["gp_lambda"] if settings.get("use_grad_penalty", True) else 0.0
    return reduced(Discriminator, settings, penalty=penalty, mixes=mixes)


def _over(critics: int, summed: Reference, settings: Settings) -> Reference:
    """A mean is over the critics too."""
    return Scaled(inner=summed, factor=1.0 if settings["reduction"] == "sum" else 1 / critics)


def _at_both_states(settings: Settings) -> Reference:
    mean = temperature(ensembles.TemperatureAtBothStates, settings)
    return Scaled(inner=mean, factor=2) if settings["reduction"] == "sum" else mean


def stated(basis: str, **formulas: Callable[[Settings], Reference]) -> dict[str, Claim]:
    return {output: Claim(formula, basis) for output, formula in formulas.items()}


LIKELIHOOD = partial(reduced, ActionLikelihood)
CONSERVATIVE = partial(conservative, offline.Conservative)
SOFT_ACTOR = partial(reduced, off_policy.SoftActor)
TEMPERATURE = {"loss_alpha": temperature_claim(off_policy.Temperature)}
LOSSES = {
    "bc": stated("BCLoss docstring: −E[log π(a_expert | s)]", loss_bc=LIKELIHOOD),
    "bc_deterministic": stated(
        "BCLoss: `loss_function`, or else the squared error", loss_bc=regression
    ),
    "dt": stated("DTLoss docstring, and the paper that it names", loss=regression),
    "online_dt": stated(
        "OnlineDTLoss docstring: arXiv 2202.05607",
        loss_log_likelihood=LIKELIHOOD,
        loss_entropy=partial(reduced, off_policy.SoftEntropy),
        loss_alpha=partial(temperature, off_policy.Temperature),
    ),
    "gail": stated(
        "GAILLoss docstring, and the paper that it names", loss=partial(discriminator, "steps")
    ),
    "gail/mixing": {
        "loss": Claim(
            partial(discriminator, from_code("coordinates")),
            "GAILLoss docstring, and the paper that it names; taken from its code: how it mixes",
            paper=partial(discriminator, "steps"),
            convention="The gradient penalty mixes each coordinate with a weight of its own, "
            "where its paper takes a point on the line between two samples.",
        )
    },
    "clip_ppo": stated(
        "ClipPPOLoss docstring; taken from its code: the std's floor", loss_objective=surrogate
    )
    | side_claims("ClipPPOLoss"),
    **{
        name: stated(
            f"{loss} docstring; taken from its code: the std's floor",
            loss_objective=partial(surrogate, agents=AGENTS),
        )
        | side_claims(loss)
        for name, loss in (("mappo", "MAPPOLoss"), ("ippo", "IPPOLoss"))
    },
    "ppo": stated("PPOLoss docstring", loss_objective=surrogate) | side_claims("PPOLoss"),
    "kl_penalty_ppo": stated(
        "KLPENPPOLoss docstring, and section 4 of the PPO paper",
        loss_objective=partial(_with_its_anchor, kl_penalty),
        beta=partial(_with_its_anchor, adapted_beta),
    )
    | side_claims("KLPENPPOLoss"),
    "kl_penalty_ppo/schedule": stated("section 4 of the PPO paper", beta=adapted_beta),
    "a2c": stated(
        "A2CLoss docstring: arXiv 1602.01783",
        loss_objective=partial(reduced, on_policy.PolicyGradient),
    )
    | side_claims("A2CLoss"),
    "reinforce": {
        "loss_actor": Claim(
            partial(reduced, on_policy.PolicyGradient), "ReinforceLoss docstring: Williams 1992"
        ),
        "loss_value": Claim(critic_loss, "ReinforceLoss docstring: `loss_critic_type`"),
    },
    "ddpg": stated(
        "DDPGLoss docstring",
        loss_value=lambda s: bellman(off_policy.DDPGCritic, s, target_actor=s["delay_actor"]),
        loss_actor=partial(reduced, off_policy.DeterministicActor),
    ),
    "td3": stated(
        "TD3Loss docstring",
        loss_qvalue=td3_critic,
        loss_actor=partial(reduced, off_policy.DeterministicActor),
    ),
    "td3_bc": stated(
        "TD3BCLoss docstring: arXiv 2106.06860",
        loss_actor=lambda s: reduced(offline.RegularisedActor, s, alpha=s["alpha"]),
        loss_qvalue=td3_critic,
    ),
    "sac": stated(
        "SACLoss docstring: arXiv 1812.05905",
        loss_actor=SOFT_ACTOR,
        loss_qvalue=partial(bellman, off_policy.SoftCritic),
    )
    | TEMPERATURE,
    "sac/tanh": stated(
        "SACLoss docstring: arXiv 1812.05905, appendix C",
        loss_actor=partial(reduced, off_policy.SquashedActor),
        loss_qvalue=partial(bellman, off_policy.SquashedCritic),
    )
    | {"loss_alpha": temperature_claim(off_policy.SquashedTemperature)},
    "tqc": stated(
        "TQCLoss docstring: arXiv 2005.04269",
        loss_qvalue=truncated_quantiles,
        loss_actor=partial(reduced, distributional.QuantileActor),
    )
    | TEMPERATURE,
    "distributional_dqn": stated(
        "DistributionalDQNLoss docstring: arXiv 1707.06887, as a double DQN", loss=categorical_dqn
    ),
    "crossq": stated(
        "CrossQLoss docstring, and the paper that it names",
        loss_actor=SOFT_ACTOR,
        loss_qvalue=partial(bellman, off_policy.SoftCritic, target_network=False),
    )
    | TEMPERATURE,
    "sac_value": stated(
        "SACLoss docstring: arXiv 1801.01290",
        loss_value=lambda s: reduced(off_policy.SoftValue, s, distance=s["loss_function"]),
        loss_actor=SOFT_ACTOR,
    )
    | TEMPERATURE,
    "sac_value/critics": stated(
        "SACLoss docstring: arXiv 1801.01290; taken from its code: each critic gets half the rows",
        loss_qvalue=partial(bellman, ensembles.DealtCritic),
    ),
    "redq": stated(
        "REDQLoss docstring, and the paper that it names",
        loss_qvalue=lambda s: _over(3, bellman(ensembles.EnsembleCritic, s), s),
        loss_actor=lambda s: _over(3, reduced(ensembles.EnsembleActor, s), s),
    )
    | {"loss_alpha": Claim(_at_both_states, "taken from its code: the next states count too")},
    "iql": stated(
        "IQLLoss docstring: arXiv 2110.06169",
        loss_actor=lambda s: reduced(offline.AdvantageWeighted, s, beta=s["temperature"]),
        loss_qvalue=partial(bellman, offline.ImplicitCritic),
        loss_value=lambda s: reduced(offline.Expectile, s, expectile=s["expectile"]),
    ),
    "cql": stated(
        "CQLLoss docstring: arXiv 2006.04779, with its authors' code",
        loss_cql=CONSERVATIVE,
        loss_qvalue=lambda s: bellman(
            off_policy.SoftCritic, s, entropy=not (s["deterministic_backup"] or s["max_q_backup"])
        ),
        loss_actor=SOFT_ACTOR,
        loss_actor_bc=cloning_with_entropy,
    )
    | TEMPERATURE,
    "dqn": stated(
        "DQNLoss docstring", loss=lambda s: bellman(discrete.DQN, s, double=s["double_dqn"])
    ),
    "discrete_cql": stated(
        "DiscreteCQLLoss docstring: arXiv 2006.04779",
        loss_qvalue=lambda s: Scaled(inner=bellman(discrete.DQN, s), factor=0.5),
        loss_cql=partial(reduced, discrete.DiscreteConservative),
    ),
    "discrete_iql": stated(
        "DiscreteIQLLoss docstring: arXiv 2110.06169",
        loss_actor=lambda s: reduced(discrete.DiscreteAdvantageWeighted, s, beta=s["temperature"]),
        loss_qvalue=partial(bellman, discrete.DiscreteImplicitCritic),
        loss_value=lambda s: reduced(discrete.DiscreteExpectile, s, expectile=s["expectile"]),
    ),
    "discrete_sac": stated(
        "DiscreteSACLoss docstring",
        loss_actor=partial(reduced, discrete.DiscreteSoftActor),
        loss_qvalue=partial(bellman, discrete.DiscreteSoftCritic),
    )
    | {"loss_alpha": temperature_claim(discrete.DiscreteTemperature)},
}


def lagrange(release: Release) -> dict[str, Claim]:
    basis = "CQLLoss docstring: `with_lagrange`"
    if not release.at_least(0, 15):  # Earlier docs give the multiplier's loss no formula.
        return {"loss_cql": Claim(CONSERVATIVE, basis), "loss_alpha_prime": Claim()}
    return stated(
        basis,
        loss_cql=partial(constrained, offline.LagrangeConservative),
        loss_alpha_prime=partial(constrained, offline.LagrangeMultiplier),
    )

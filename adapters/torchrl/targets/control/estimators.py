"""GAE, TD(0), TD(1), TD(λ) and V-trace, on values computed beforehand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from torchrl.objectives import ValueEstimators, default_value_kwargs, value

from rlparity.adapters.torchrl.claims import estimators as claims
from rlparity.adapters.torchrl.drivers.control import estimators as drivers
from rlparity.adapters.torchrl.drivers.control.stand_ins import NETWORKS
from rlparity.adapters.torchrl.drivers.options import option, options_of, trying
from rlparity.api import Claim, Domain, Option, Outputs, Release, Settings, Target, Twin
from rlparity.families import Batch
from rlparity.families.transitions import EPISODES, UNBROKEN_EPISODES

GIVEN_VALUES = "the critic: its values are part of the batch, or a network hands them on"
UNMASKED = Domain(padding="none")
RIGHT_PADDED = Domain(padding="right", holes=False)
OF_THE_CALL = {
    "steps_to_next_obs": Option(False, [True]),
    "value_network": Option(None, ["alone", "with a delayed copy"]),
}


WHERE_IT_HAS_THEM = {"time_dim": trying(0, -2), "average_rewards": trying(True)}
OF_THE_NETWORK = {
    "shifted": trying(True),
    "value_chunk_size": trying(2),
    "num_chunks": trying(2),
    "value_chunk_dim": trying(1),
}


def discounts(kind: Any, *names: str) -> dict[str, Option]:
    """The constructors have no defaults; these are what a loss gives its own estimator."""
    defaults = default_value_kwargs(kind)
    return {name: Option(defaults[name], [0.0, 0.5, 1.0], [-0.5]) for name in names}


def _may_be_joined(settings: Settings) -> bool:
    """After an auto-reset, a truncation is not the same as the end of a row."""
    return settings.get("time_dim") is None and not settings.get("auto_reset_env")


def estimator_target(
    estimator: type,
    description: str,
    formula: claims.Estimate,
    options: Mapping[str, Option],
    *,
    run: Callable[[Batch, Settings], Outputs] | None = None,
    twin: Twin | None = None,
    domain: Domain = UNMASKED,
    stand_ins: Sequence[str] = (),
    taken: str = "",
) -> Target:
    basis = f"{estimator.__name__} docstring"
    run = run or partial(drivers.run_estimator, estimator.__name__)
    options = {**options, **options_of(estimator, **WHERE_IT_HAS_THEM)}
    if "vectorized" in options:
        other_form = partial(drivers.in_other_form, run)
        twin = Twin("the opposite setting of `vectorized`", other_form, own_code=True)
    in_one_row = Twin(
        "one dimension of time", partial(drivers.end_to_end, run), when=_may_be_joined, costly=True
    )
    return Target(
        run=run,
        claims={
            "advantage": Claim(partial(formula, "advantages"), basis + taken),
            "value_target": Claim(partial(formula, "returns"), basis),
        },
        options={**options, **OF_THE_CALL},
        family=EPISODES,
        domain=domain,
        twins=[twin, in_one_row] if twin else [in_one_row],
        optional_mask=domain is not UNMASKED,
        description=description,
        location=estimator,
        stand_ins=[GIVEN_VALUES, *stand_ins],
        covers=[estimator.__name__],
    )


def gae(release: Release) -> Target:
    masked = release.at_least(0, 15)
    return estimator_target(
        value.GAE,
        "Generalised advantage estimation",
        claims.gae_formula,
        {
            **discounts(ValueEstimators.GAE, "gamma", "lmbda"),
            **option(value.GAE, "average_gae", [True]),
            **option(value.GAE, "vectorized"),
            **option(value.GAE, "auto_reset_env", [True]),
        },
        run=drivers.run_masked_gae if masked else None,
        domain=RIGHT_PADDED if masked else UNMASKED,
        taken="; taken from its code: the floor of average_gae's std",
    )


def team_gae(release: Release) -> Target:
    options = {
        name: Option(each.default, [0.5])
        for name, each in discounts(ValueEstimators.GAE, "gamma", "lmbda").items()
    }
    options |= option(value.GAE, "average_gae", [True]) | option(value.GAE, "vectorized")
    target = estimator_target(
        value.MultiAgentGAE,
        "GAE for two agents that share their rewards",
        claims.gae_formula,
        options,
        run=drivers.run_team_gae,
        taken="; taken from its code: the floor of average_gae's std",
    )
    # Its docs do not say whether a team or an agent has the n of an n-step transition.
    return replace(target, options={**target.options, "steps_to_next_obs": Option(False)})


def td0(release: Release) -> Target:
    formula, options = partial(claims.lambda_return, 0.0), discounts(ValueEstimators.TD0, "gamma")
    return estimator_target(value.TD0Estimator, "The one-step return", formula, options)


def _on_plain_rewards(settings: Settings) -> bool:
    return not settings["average_rewards"]


def td1(release: Release) -> Target:
    return estimator_target(
        value.TD1Estimator,
        "The return to the end of the episode",
        partial(claims.lambda_return, 1.0),
        discounts(ValueEstimators.TD1, "gamma"),
        twin=Twin(
            "td1_return_estimate", drivers.run_td1_looped, when=_on_plain_rewards, own_code=True
        ),
    )


def td_lambda(release: Release) -> Target:
    return estimator_target(
        value.TDLambdaEstimator,
        "The λ-return",
        partial(claims.lambda_return, None),
        {
            **discounts(ValueEstimators.TDLambda, "gamma", "lmbda"),
            **option(value.TDLambdaEstimator, "vectorized"),
        },
    )


def vtrace(release: Release) -> Target:
    return estimator_target(
        value.VTrace,
        "V-trace",
        claims.vtrace_formula,
        {
            **discounts(ValueEstimators.VTrace, "gamma"),
            **option(value.VTrace, "rho_thresh", [2.0], [-1.0]),
            **option(value.VTrace, "c_thresh", [0.5]),
            **option(value.VTrace, "average_adv", [True]),
        },
        run=drivers.run_vtrace,
        stand_ins=[NETWORKS],
    )


def with_a_network(name: str, release: Release) -> Target:
    """Only what bears on the network's calls is varied. The plain target varies the rest."""
    builders = {"gae": gae, "td0": td0, "td1": td1, "td_lambda": td_lambda, "vtrace": vtrace}
    plain = builders[name](release)
    (estimator,) = plain.covers
    run = drivers.run_vtrace if name == "vtrace" else partial(drivers.run_estimator, estimator)
    fixed = {k: Option(each.default) for k, each in plain.options.items()}
    varied = options_of(plain.location, **OF_THE_NETWORK)
    if name == "gae":  # The others find the dimension of time with the same code.
        varied |= options_of(plain.location, time_dim=trying(0))
    return replace(
        plain,
        run=partial(drivers.run_with_a_network, run),
        options=fixed | varied | {"value_network": Option("alone")},
        family=UNBROKEN_EPISODES,
        domain=UNMASKED,
        optional_mask=False,
        twins=[],
        description=f"{estimator}, with a value network that it calls itself",
        stand_ins=[
            "the critic: a network whose value is its input",
            *(each for each in plain.stand_ins if each != GIVEN_VALUES),
        ],
    )

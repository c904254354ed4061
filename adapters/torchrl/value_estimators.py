"""GAE, TD(0), TD(1), TD(λ) and V-trace, on values computed beforehand."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tensordict import TensorDict
from torchrl.objectives import ValueEstimators, default_value_kwargs, value
from torchrl.objectives.value import functional

from rlparity.adapters.torchrl.control_declare import NETWORKS, option
from rlparity.adapters.torchrl.control_networks import call, gaussian_actor, outcome
from rlparity.api import Claim, Domain, Option, Outputs, Release, Settings, Target, Twin
from rlparity.families import Batch
from rlparity.families.transitions import EPISODES
from rlparity.references import Reference, Whitened
from rlparity.references.control.value_targets import EpisodicGAE, Gives, LambdaReturn, VTrace
from rlparity.references.core.reference import from_code

GIVEN_VALUES = "the critic: its values are part of the batch"
OTHER_FORM = "the opposite setting of `vectorized`"
UNMASKED = Domain(padding="none")
RIGHT_PADDED = Domain(padding="right", holes=False)


def rollout(batch: Batch) -> Any:
    following = {"state_value": batch.next_values[..., None], **outcome(batch)}
    return TensorDict({"state_value": batch.values[..., None], "next": following}, batch.mask.shape)


def estimates(data: Any) -> Outputs:
    return {name: data[name][..., 0] for name in ("advantage", "value_target")}


def run_estimator(name: str, batch: Batch, settings: Settings) -> Outputs:
    return estimates(getattr(value, name)(value_network=None, **settings)(rollout(batch)))


def run_masked_gae(batch: Batch, settings: Settings) -> Outputs:
    estimator, data = value.GAE(value_network=None, **settings), rollout(batch)
    if not batch.omit_mask:
        estimator.set_keys(valid=("collector", "mask"))
        data["collector", "mask"] = batch.mask
    return estimates(estimator(data))


def run_masked_gae_twin(batch: Batch, settings: Settings) -> Outputs:
    return run_masked_gae(batch, {**settings, "vectorized": not settings["vectorized"]})


def run_estimator_twin(name: str, batch: Batch, settings: Settings) -> Outputs:
    return run_estimator(name, batch, {**settings, "vectorized": not settings["vectorized"]})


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


def discounts(kind: Any, *names: str) -> dict[str, Option]:
    """The constructors have no defaults; these are what a loss gives its own estimator."""
    defaults = default_value_kwargs(kind)
    return {name: Option(defaults[name], [0.0, 0.5, 1.0], [-0.5]) for name in names}


def estimator_target(
    estimator: type,
    run: Callable[[Batch, Settings], Outputs],
    description: str,
    formula: Callable[[Gives, Settings], Reference],
    options: Mapping[str, Option],
    *,
    twin: Twin | None = None,
    domain: Domain = UNMASKED,
    stand_ins: Sequence[str] = (),
    taken: str = "",
) -> Target:
    basis = f"{estimator.__name__} docstring"
    return Target(
        run=run,
        claims={
            "advantage": Claim(partial(formula, "advantages"), basis + taken),
            "value_target": Claim(partial(formula, "returns"), basis),
        },
        options=options,
        family=EPISODES,
        domain=domain,
        twins=[twin] if twin else [],
        optional_mask=domain is not UNMASKED,
        description=description,
        location=estimator,
        stand_ins=[GIVEN_VALUES, *stand_ins],
        covers=[estimator.__name__],
    )


def gae_formula(gives: Gives, settings: Settings) -> Reference:
    plain = EpisodicGAE(gamma=settings["gamma"], lam=settings["lmbda"], gives=gives)
    if gives == "advantages" and settings["average_gae"]:
        return Whitened(inner=plain, eps=from_code(1e-4**2), eps_on="variance_floor")
    return plain


def lambda_return(lam: float | None, gives: Gives, settings: Settings) -> Reference:
    lam = settings["lmbda"] if lam is None else lam
    return LambdaReturn(gamma=settings["gamma"], lam=lam, gives=gives)


def vtrace_formula(gives: Gives, settings: Settings) -> Reference:
    caps = {"rho_cap": settings["rho_thresh"], "c_cap": settings["c_thresh"]}
    return VTrace(gamma=settings["gamma"], gives=gives, **caps)


def gae(release: Release) -> Target:
    masked = release.at_least(0, 15)
    return estimator_target(
        value.GAE,
        run_masked_gae if masked else partial(run_estimator, "GAE"),
        "Generalised advantage estimation",
        gae_formula,
        {
            **discounts(ValueEstimators.GAE, "gamma", "lmbda"),
            **option(value.GAE, "average_gae", [True]),
            **option(value.GAE, "vectorized"),
        },
        twin=Twin(
            OTHER_FORM,
            run_masked_gae_twin if masked else partial(run_estimator_twin, "GAE"),
            own_code=True,
        ),
        domain=RIGHT_PADDED if masked else UNMASKED,
        taken="; taken from its code: the floor of average_gae's std",
    )


def td0(release: Release) -> Target:
    run, options = partial(run_estimator, "TD0Estimator"), discounts(ValueEstimators.TD0, "gamma")
    formula = partial(lambda_return, 0.0)
    return estimator_target(value.TD0Estimator, run, "The one-step return", formula, options)


def td1(release: Release) -> Target:
    return estimator_target(
        value.TD1Estimator,
        partial(run_estimator, "TD1Estimator"),
        "The return to the end of the episode",
        partial(lambda_return, 1.0),
        discounts(ValueEstimators.TD1, "gamma"),
        twin=Twin("td1_return_estimate", run_td1_looped, own_code=True),
    )


def td_lambda(release: Release) -> Target:
    return estimator_target(
        value.TDLambdaEstimator,
        partial(run_estimator, "TDLambdaEstimator"),
        "The λ-return",
        partial(lambda_return, None),
        {
            **discounts(ValueEstimators.TDLambda, "gamma", "lmbda"),
            **option(value.TDLambdaEstimator, "vectorized"),
        },
        twin=Twin(OTHER_FORM, partial(run_estimator_twin, "TDLambdaEstimator"), own_code=True),
    )


def vtrace(release: Release) -> Target:
    return estimator_target(
        value.VTrace,
        run_vtrace,
        "V-trace",
        vtrace_formula,
        {
            **discounts(ValueEstimators.VTrace, "gamma"),
            **option(value.VTrace, "rho_thresh", [2.0], [-1.0]),
            **option(value.VTrace, "c_thresh", [0.5]),
        },
        stand_ins=[NETWORKS],
    )

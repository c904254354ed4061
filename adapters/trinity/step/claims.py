"""A step's whole loss and its advantages, put together from the claims of the function targets."""

from collections.abc import Mapping

from rlparity.adapters.declaring import formula_of, sum_of
from rlparity.adapters.trinity.claims.advantages import ESTIMATORS
from rlparity.adapters.trinity.claims.penalties import ENTROPY_CLAIMS, KL_CLAIMS, penalised
from rlparity.adapters.trinity.claims.policy import LOSSES
from rlparity.adapters.trinity.drivers import registries
from rlparity.adapters.trinity.step.algorithms import (
    algorithm_of,
    function_names,
    function_of,
    given_to,
)
from rlparity.api import Claim, Settings
from rlparity.references import Reference, ValueLoss
from rlparity.references.advantages.multi_turn import GiGPO, StepWiseAdvantage
from rlparity.references.advantages.reward_shaping import OfShapedRewards

TERMS: dict[str, Mapping[str, Claim]] = {
    "policy_loss_fn": {name: loss.claim for name, loss in LOSSES.items()},
    "kl_loss_fn": KL_CLAIMS,
    "entropy_loss_fn": ENTROPY_CLAIMS,
}


def _settings_of(settings: Settings, key: str) -> Settings:
    """As the function's own target would have them."""
    known = LOSSES.get(function_names(settings)[key]) if key == "policy_loss_fn" else None
    options = registries.options(function_of(settings, key), known.values if known else {})
    of_the_type = algorithm_of(settings).default_config().get(f"{key}_args", {})
    given = given_to(settings, key) or of_the_type
    # A run that names no mode, and has arguments of its own, is left with the function's.
    mode = settings.get("loss_agg_mode") or given.get("loss_agg_mode")
    return {
        **{name: option.default for name, option in options.items()},
        **given,
        "loss_agg_mode": mode
        or algorithm_of(settings).default_config().get("loss_agg_mode", "token-mean"),
    }


def _whole_loss(fixed: Settings, own: Settings) -> Reference | None:
    settings = {**fixed, **own}
    names, terms = function_names(settings), []
    for key, claims in TERMS.items():
        arguments = _settings_of(settings, key)
        if names[key] != "none" and arguments.get("entropy_coef") != 0:
            terms.append(formula_of(claims.get(names[key]), arguments))
    return sum_of(terms)


def loss_claim(fixed: Settings) -> Claim:
    return Claim(
        lambda settings: _whole_loss(fixed, settings),
        "the claims of its policy loss, KL and entropy, over the whole batch; its config gives "
        "`loss_agg_mode` as the mode of the losses",
    )


def _estimate(output: str, settings: Settings) -> Reference | None:
    names = function_names(settings)
    known = ESTIMATORS.get(names["advantage_fn"])
    claim = known.claims.get(output) if known else None
    estimate: Reference | None = formula_of(claim, _settings_of(settings, "advantage_fn"))
    # Each rollout is a run of one step, and shares its state with no other.
    if isinstance(estimate, GiGPO | StepWiseAdvantage):
        estimate = estimate.inner
    if estimate is None or names["kl_penalty_fn"] == "none":
        return estimate
    rewards = penalised({**_settings_of(settings, "kl_penalty_fn"), **names})
    return rewards and OfShapedRewards(inner=estimate, rewards=rewards)


def estimate_claim(fixed: Settings, output: str) -> Claim:
    return Claim(
        lambda settings: _estimate(output, {**fixed, **settings}),
        "the claim of its advantage function, on the rewards that `kl_penalty_fn` leaves",
    )


VALUE_LOSS = Claim(
    lambda s: ValueLoss(clip=s["cliprange_value"], aggregation="token_mean"),
    "verl's clipped value loss, with the critic's `loss_agg_mode`",
)

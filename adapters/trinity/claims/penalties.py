"""What the KL and entropy terms, and the KL penalty on rewards, should equal."""

from functools import partial
from typing import Any

from rlparity.adapters.trinity.claims.policy import aggregated
from rlparity.api import Claim, Settings
from rlparity.references import KL, Entropy, Reference, Scaled, from_code
from rlparity.references.advantages.kl_in_reward import KLPenalisedReward
from rlparity.references.core.tokens import Aggregation
from rlparity.references.policy.expert_mix import OnOwnRows
from rlparity.references.regularisers.kl import RatioWeightedK3

ESTIMATORS: dict[str, dict[str, Any]] = {
    "k1": {"estimator": "k1"},
    "k2": {"estimator": "k2"},
    "k3": {"estimator": "k3"},
    "low_var_kl": {"estimator": "k3", "cap": from_code(10.0)},
    "abs": {"estimator": "abs"},
}
OFF = Scaled(inner=KL(estimator="k1", aggregation="token_mean"), factor=0.0)


def kl_term(kind: Any, fields: dict[str, Any], s: Settings, mode: Aggregation) -> Reference:
    return Scaled(inner=kind(**fields, aggregation=mode), factor=s["kl_coef"])


def entropy_bonus(s: Settings, mode: Aggregation) -> Reference:
    return Scaled(inner=Entropy(aggregation=mode), factor=-s["entropy_coef"])


def own_entropy_bonus(s: Settings, mode: Aggregation) -> Reference:
    return Scaled(inner=OnOwnRows(inner=Entropy(aggregation=mode)), factor=-s["entropy_coef"])


KL_CLAIMS = {
    **{
        name: Claim(aggregated(partial(kl_term, KL, fields)), "verl's estimator, which it cites")
        for name, fields in ESTIMATORS.items()
    },
    "low_var_kl": Claim(
        aggregated(partial(kl_term, KL, ESTIMATORS["low_var_kl"])),
        "verl's estimator, which it cites; taken from its code: the cap",
        paper=aggregated(partial(kl_term, KL, ESTIMATORS["k3"])),
        convention="k3 is capped at 10, and a token beyond the cap has no gradient.",
    ),
    "corrected_k3": Claim(
        aggregated(partial(kl_term, RatioWeightedK3, {"ratio_cap": from_code(2.0)})),
        "its docstring; taken from its code: the cap",
        paper=aggregated(partial(kl_term, RatioWeightedK3, {})),
        convention="The importance ratio is capped at 2, for stability, so the estimate is biased.",
    ),
    "none": Claim(OFF, "it switches the term off"),
}
ENTROPY_CLAIMS = {
    "default": Claim(aggregated(entropy_bonus), "the caller subtracts it from the loss"),
    "mix": Claim(aggregated(own_entropy_bonus), "the mix trains on entropy only on its own rows"),
    "none": Claim(
        Scaled(inner=Entropy(aggregation="token_mean"), factor=0.0), "it switches the term off"
    ),
}


def penalised(s: Settings) -> Reference | None:
    name = s["kl_penalty_fn"]
    if name == "none":
        return KLPenalisedReward(beta=0.0)
    # Without old log-probs to weigh by, its docstring says, corrected_k3 is k3.
    fields = ESTIMATORS.get("k3" if name == "corrected_k3" else name)
    return None if fields is None else KLPenalisedReward(beta=s["kl_coef"], **fields)

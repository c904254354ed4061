"""A control loss's claims, under the settings that change its networks, and its priorities."""

from dataclasses import replace
from functools import partial
from typing import Any

from rlparity.adapters.declaring import logged
from rlparity.adapters.torchrl.claims.control import LOSSES, lagrange
from rlparity.api import Claim, Formula, Release, Settings
from rlparity.references import Reference, Scaled, from_code
from rlparity.references.control.priorities import LargestError
from rlparity.references.control.variants import BoundedAlpha, Undelayed, WithThreeCritics
from rlparity.references.control.variants import Network as Network

# `td_error` is written for a replay buffer, and no docstring says to which power.
PLAIN_ERROR = ("sac", "sac/tanh", "crossq", "discrete_sac", "tqc")
SQUARED_ERROR = (
    "ddpg",
    "td3",
    "td3_bc",
    "redq",
    "sac_value/critics",
    "iql",
    "cql",
    "dqn",
    "discrete_cql",
    "discrete_iql",
)
BY_TRANSITION: Settings = {"reduction": "none", "priority_weight": False}
# DDPG's reference has a field for this, and PPO's `delay_actor` is its proximal policy.
WITH_A_TARGET_ACTOR = ("td3", "td3_bc")


def _largest_error(of_the_critics: Any, power: float, settings: Settings) -> Reference:
    loss = of_the_critics({**settings, **BY_TRANSITION})
    critic: Any = loss.inner if isinstance(loss, Scaled) else loss
    return LargestError(critic=critic, power=from_code(power))


def _priority(name: str, claimed: dict[str, Claim]) -> dict[str, Claim]:
    formula: Any = (claimed.get("loss_qvalue") or next(iter(claimed.values()))).reference
    if name == "distributional_dqn":
        return {"td_error": logged(lambda s: formula({**s, **BY_TRANSITION}), "Rainbow's priority")}
    if name not in (*PLAIN_ERROR, *SQUARED_ERROR):
        return {}
    largest = partial(_largest_error, formula, 1.0 if name in PLAIN_ERROR else 2.0)
    return {"td_error": logged(largest, "its name; taken from its code: the power")}


def _on_its_networks(name: str, critics: Network, formula: Any, s: Settings) -> Reference:
    loss: Reference = formula(s)
    if s.get("min_alpha") or s.get("max_alpha"):
        loss = BoundedAlpha(inner=loss, low=s.get("min_alpha"), high=s.get("max_alpha"))
    if not (s.get("delay_qvalue", s.get("delay_value", True)) or s.get("double_dqn")):
        loss = Undelayed(inner=loss, network=critics)
    if name in WITH_A_TARGET_ACTOR and not s["delay_actor"]:
        loss = Undelayed(inner=loss, network="controller")
    if s.get("num_qvalue_nets") == 3:
        loss = WithThreeCritics(inner=loss, network=critics)
    return loss


def of_a_loss(name: str, critics: Network, release: Release) -> dict[str, Claim]:
    claimed = lagrange(release) if name == "cql_lagrange" else LOSSES[name]

    def varied(formula: Formula) -> Formula:
        return formula and partial(_on_its_networks, name, critics, formula)

    return {
        output: replace(each, reference=varied(each.reference), paper=varied(each.paper))
        for output, each in (claimed | _priority(name, claimed)).items()
    }

"""What the targets for control losses have in common."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torchrl.objectives import ValueEstimators, default_value_kwargs

from rlparity.api import Claim, Domain, Option, Outputs, Release, Settings, Target
from rlparity.families import Batch
from rlparity.families.transitions import TRANSITIONS
from rlparity.references import TokenLoss

NETWORKS = "networks of one linear layer, whose weights are part of the batch"
GIVEN_NOISE = "the policy's sampling noise, which is part of the batch"
# A reduction of None is documented as "mean".
AGGREGATIONS = {None: "token_mean", "mean": "token_mean", "sum": "token_sum", "none": "per_token"}
REDUCTIONS = ("sum", "none")


def option(
    owner: type, name: str, values: Sequence[Any] = (), invalid: Sequence[Any] = ()
) -> dict[str, Option]:
    """A constructor's argument, with the default that its signature gives."""
    default = inspect.signature(owner.__init__).parameters[name].default  # type: ignore[misc]
    return {name: Option(default, values, invalid)}


def discount() -> dict[str, Option]:
    return {"gamma": Option(default_value_kwargs(ValueEstimators.TD0)["gamma"], [0.5])}


def reduced(reference: type[TokenLoss], settings: Settings, **conventions: Any) -> TokenLoss:
    fields: dict[str, Any] = {"aggregation": AGGREGATIONS[settings["reduction"]], **conventions}
    return reference(**fields)


def bellman(reference: type[TokenLoss], settings: Settings, **conventions: Any) -> TokenLoss:
    shared = {"gamma": settings["gamma"], "distance": settings["loss_function"]}
    return reduced(reference, settings, **shared, **conventions)


def loss_target(
    release: Release,
    loss: type,
    run: Callable[[Batch, Settings], Outputs],
    description: str,
    claims: Mapping[str, Claim],
    options: Mapping[str, Option],
    *,
    reductions: Sequence[str] = REDUCTIONS,
    stand_ins: Sequence[str] = (),
    domain: Domain | None = None,
) -> Target:
    other_masks = ["shifted_valid"] if release.at_least(0, 13) else []
    return Target(
        run=run,
        claims=claims,
        options={
            "mask_key": Option("collector.mask", other_masks),
            **option(loss, "reduction", reductions),
            **options,
        },
        family=TRANSITIONS,
        domain=domain,
        optional_mask=True,
        description=description,
        location=loss,
        stand_ins=[NETWORKS, *stand_ins],
        covers=[loss.__name__],
    )

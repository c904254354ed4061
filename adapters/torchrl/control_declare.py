"""What the targets for control losses have in common."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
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
    run: Callable[[str, Batch, Settings], Outputs],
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
        run=partial(run, loss.__name__),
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


def subclass_target(base: Target, loss: type) -> Target:
    """The laws alone, for a loss that can be called as its base class is."""
    assert isinstance(base.run, partial)
    taken = inspect.signature(loss.__init__).parameters  # type: ignore[misc]
    if not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
        missing = base.options.keys() - taken.keys() - {"mask_key", "gamma"}
        if missing:
            raise TypeError(f"{loss.__name__} takes no {', '.join(sorted(missing))}")
    options = dict(base.options)
    for name, tried in base.options.items():
        if name in taken and taken[name].default is not taken[name].empty:
            options |= option(loss, name, tried.values, tried.invalid)
    return replace(
        base,
        run=partial(base.run.func, loss.__name__),
        claims=dict.fromkeys(base.claims, Claim()),
        options=options,
        description=f"{loss.__name__}, called as {base.covers[0]} is",
        location=loss,
        covers=[loss.__name__],
    )

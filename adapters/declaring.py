"""What the adapters share in declaring their options, claims and catalogues."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rlparity.api import Catalogue, Claim, Formula, Offered, Option, Settings, Target
from rlparity.references import KL, Reference, Scaled, Sum

KEEPS_STATE = {"purity": "it keeps state from call to call, which `steps` judges"}
AGGREGATIONS = {
    "grpo": "seq_mean_token_mean",
    "sapo": "seq_mean_token_mean",
    "dr_grpo": "seq_mean_token_sum",
    "luspo": "seq_mean_token_sum",
    "bnpo": "token_mean",
    "dapo": "token_mean",
    "cispo": "token_mean",
    "vespo": "token_mean",
}
"""By GRPO's `loss_type`, as TRL names them and Liger after it."""
PPO_KL = Claim(
    Scaled(inner=KL(estimator="k1", against="old_logp", aggregation="token_mean"), factor=-1.0),
    "its name: k1 of KL(old ‖ new)",
    metric=True,
)


def logged(formula: Formula, basis: str = "its name") -> Claim:
    return Claim(formula, basis, metric=True)


def varying(default: Any, values: Sequence[Any], invalid: Sequence[Any] = ()) -> Option:
    """An option that tries those of the values that are not this release's default."""
    return Option(default, [value for value in values if value != default], invalid)


def apart_from(defaults: Settings, chosen: Settings) -> dict[str, Any]:
    """For `requires`: those of the chosen settings that are not the framework's defaults."""
    return {name: value for name, value in chosen.items() if defaults.get(name) != value}


def of_advantages(*claim: Any, **details: Any) -> dict[str, Claim]:
    """The claims of a target whose one output is the advantages."""
    return {"advantages": Claim(*claim, **details)}


def formula_of(claim: Claim | None, settings: Settings) -> Reference | None:
    """The reference that a claim names for these settings, or None."""
    formula = claim.reference if claim else None
    return formula if formula is None or isinstance(formula, Reference) else formula(settings)


def plus(loss: Reference, factor: float | None, term: Reference) -> Reference:
    """A term whose factor is 0 or None is left out."""
    return Sum(first=loss, second=Scaled(inner=term, factor=factor)) if factor else loss


def sum_of(terms: Sequence[Reference | None]) -> Reference | None:
    """None if any is unknown. The first keeps its path however many follow, for a diagnosis."""
    first, *others = terms
    if first is None or not others:
        return first
    rest = sum_of(others)
    return rest and Sum(first=first, second=rest)


def in_signatures(targets: Mapping[str, Target], beside: str = "") -> Iterator[Offered]:
    """Arguments of each target's class or function that have a plain default, but for `beside`."""
    for id, target in targets.items():
        owner: Any = target.location
        if callable(owner):
            running = [id, *(k for k, x in targets.items() if owner.__qualname__ in x.covers)]
            for name, each in inspect.signature(owner).parameters.items():
                is_plain = isinstance(each.default, int | float | str | None)
                if is_plain and not re.fullmatch(beside, name):
                    yield Offered(f"{owner.__qualname__}({name})", name, running)


def reasons(names_by_reason: Mapping[str, str]) -> dict[str, str]:
    """For `left_out`, from each reason's names or keys, which spaces part."""
    return {name: why for why, names in names_by_reason.items() for name in names.split()}


def arguments(owners: str, names: str) -> str:
    """For `reasons`, where one holds only for these owners and a newer class may have the name."""
    return " ".join(f"{owner}({name})" for owner in owners.split() for name in names.split())


def merged(first: Catalogue, second: Catalogue) -> Catalogue:
    return Catalogue(
        targets={**first.targets, **second.targets},
        registered=[*first.registered, *second.registered],
        left_out={**first.left_out, **second.left_out},
    )

"""The references that `identify` tries, and the values that their fields may take."""

from collections.abc import Iterator
from dataclasses import MISSING, fields, replace
from typing import Any, get_args, get_type_hints

from rlparity import references as ref
from rlparity.model.witness import Setting
from rlparity.references import Reference
from rlparity.references.core.conventions import parts
from rlparity.references.core.reference import choices

NUMBERS = (0.0, 1e-8, 1e-6, 1e-4, 3e-3, 0.03, 0.1, 0.2, 0.35, 0.6, 1.0, 2.0, 4.0, 10.0, 100.0)
_MEAN: Any = {"aggregation": "token_mean"}
_CLIPS: Any = {"clip_low": 0.2, "clip_high": 0.2}
_KL = ref.KL(estimator="k3", **_MEAN)
_ADVANTAGES = (
    ref.RLOOAdvantage(),
    ref.GRPOAdvantage(std="sample"),
    ref.GAE(gamma=0.9, lam=0.9),
    ref.DiscountedReturn(gamma=0.9),
)
STARTS: tuple[Reference, ...] = (
    ref.PPO(**_CLIPS, **_MEAN),
    ref.GSPO(**_CLIPS),
    ref.CISPO(clip_high=0.2, **_MEAN),
    ref.GMPO(**_CLIPS),
    ref.SAPO(tau_positive=1.0, tau_negative=1.0, **_MEAN),
    ref.DPPO(mask_low=0.2, mask_high=0.2, **_MEAN),
    ref.GSPOToken(**_CLIPS),
    ref.Reinforce(**_MEAN),
    *(replace(_KL, against=anchor) for anchor in choices(_KL)["against"]),
    ref.DPO(beta=0.1),
    ref.IPO(beta=0.1),
    ref.BehaviourCloning(**_MEAN),
    ref.Entropy(**_MEAN),
    ref.ExactKL(**_MEAN),
    ref.ValueLoss(**_MEAN),
    ref.ValueLoss(clip=0.2, **_MEAN),
    *_ADVANTAGES,
    *(ref.Whitened(inner=inner) for inner in _ADVANTAGES),
)
"""One of each public reference, from which its fields are fitted. The first that fits wins."""


def free_fields(reference: Reference) -> Iterator[tuple[str, list[Setting], list[Setting], bool]]:
    """Each field's path, its values to try, its plainest values, and whether it is a number."""
    for prefix, part in parts(reference):
        hints, allowed = get_type_hints(type(part)), choices(part)
        for each in fields(part):
            kinds = {hints[each.name], *get_args(hints[each.name])}
            default: list[Setting] = [] if each.default is MISSING else [each.default]
            if each.name == "empty_rows":
                continue  # it shows on no ordinary batch, and is asked about afterwards
            if allowed[each.name]:
                yield prefix + each.name, list(allowed[each.name]), default, False
            elif float in kinds:
                none: list[Setting] = [None] if type(None) in kinds else []
                yield prefix + each.name, [*none, *NUMBERS], [*default, *none, 0.0], True

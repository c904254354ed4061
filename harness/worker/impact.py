"""How far apart two targets are on batches like those of training."""

import math
from collections.abc import Sequence

import torch

from rlparity.model.findings import Impact
from rlparity.model.recipe import Recipe
from rlparity.model.requests import Plan
from rlparity.model.witness import Settings
from rlparity.worker.case import Case
from rlparity.worker.compare import paired_gradients
from rlparity.worker.observe import Measurement
from rlparity.worker.pair import Difference, Pair, Shot
from rlparity.worker.side import WHOLE

BATCHES = 3


def realistic_cases(pair: Pair, settings: Settings, plan: Plan) -> tuple[str, list[Case]]:
    """The batches on which an impact is measured, and the words for them."""
    recipes = [Recipe(rows=16, width=128, rewards="binary", seed=seed) for seed in range(BATCHES)]
    cases = [pair.build(recipe, settings) for recipe in recipes]
    rows, width = cases[0].mask.shape
    return f"{BATCHES} generated batches of {rows}×{width}", cases


def impact(pair: Pair, lead: Difference, plan: Plan) -> Impact | None:
    if lead.occasion not in ("ordinary", "split"):
        return None  # it needs input that such batches do not hold
    on, cases = realistic_cases(pair, lead.case.settings, plan)
    view = "split" if lead.view == "split" else WHOLE
    measured = [
        (old.outputs[lead.output], new.outputs[lead.output])
        for *_, old, new in pair.observations([Shot(case, [view]) for case in cases])
        if lead.output in old.outputs and lead.output in new.outputs
    ]
    return summed_up(on + ", in micro-batches" * (view == "split"), measured)


def summed_up(on: str, measured: Sequence[tuple[Measurement, Measurement]]) -> Impact | None:
    """Values are averaged over the batches, and gradients are laid end to end."""
    if not measured:
        return None
    scalar = all(each.value.dim() == 0 for both in measured for each in both)
    before, after = (
        sum(float(m.value if scalar else m.value.abs().mean()) for m in side) / len(side)
        for side in zip(*measured, strict=True)
    )
    pairs = [pair for both in measured for pair in paired_gradients(*both)]
    ratio = cosine = math.nan
    if pairs:
        old, new = (torch.cat([pair[side].flatten() for pair in pairs]) for side in (1, 2))
        ratio, cosine = float(new.norm() / old.norm()), float(old @ new / old.norm() / new.norm())
    return Impact(
        on=on if scalar else f"{on} (mean absolute value)",
        value_before=_if_finite(before),
        value_after=_if_finite(after),
        gradient_norm_ratio=_if_finite(ratio),
        gradient_cosine=_if_finite(cosine),
    )


def _if_finite(x: float) -> float | None:
    return x if math.isfinite(x) else None

"""How far apart two targets are on batches like those of training."""

import math
from collections.abc import Sequence

import torch

from rlparity.model.findings import Impact
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker.case import Case
from rlparity.worker.compare import paired_gradients
from rlparity.worker.observe import Measurement
from rlparity.worker.pairs.pair import Difference, Pair, Shot
from rlparity.worker.pairs.saved_pair import saved_cases

BATCHES = 3


def impact(pair: Pair, lead: Difference, batches: Sequence[str] = ()) -> Impact | None:
    """On those of the user's batches that the target can take, or else on generated ones."""
    if lead.occasion not in ("ordinary", "split"):
        return None  # it needs rare input, and any figure would be that of another change
    saved, _ = saved_cases(pair, batches, lead.case.settings)
    if saved:
        on, cases = f"your batch{'es' * (len(saved) > 1)} {', '.join(saved)}", list(saved.values())
    else:
        on, cases = _generated(pair, lead.case.settings)
    measured = [
        (old.outputs[lead.output], new.outputs[lead.output])
        for case in cases
        for *_, old, new in pair.observations([Shot(case, [lead.view])])
        if lead.output in old.outputs and lead.output in new.outputs
    ]
    return summed_up(on + ", in micro-batches" * (lead.view == "split"), measured)


def _generated(pair: Pair, settings: Settings) -> tuple[str, list[Case]]:
    recipes = [Recipe(rows=16, width=128, rewards="binary", seed=seed) for seed in range(BATCHES)]
    cases = [pair.build(recipe, settings) for recipe in recipes]
    rows, width = cases[0].mask.shape
    return f"{BATCHES} generated batches of {rows}×{width}", cases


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
        old = torch.cat([gradient.flatten() for _, gradient, _ in pairs])
        new = torch.cat([gradient.flatten() for *_, gradient in pairs])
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

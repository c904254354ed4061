"""Masks: padding on either side, holes and empty rows."""

import torch
from torch import Tensor

from rlparity.families.field import Draw


def draw_mask(draw: Draw) -> Tensor:
    recipe, (rows, width) = draw.recipe, draw.slots
    if recipe.empty == "all":
        return torch.zeros(rows, width, dtype=torch.bool)
    spans = torch.tensor([_span(draw, row) for row in range(rows)])
    if draw.domain.pairs and draw.regime("longer_second", [False, True]):
        # No reordering swaps the two of a pair, so the longest row would always be a chosen one.
        spans[[0, 1]] = spans[[1, 0]]
    column = torch.arange(width)
    mask = (column >= spans[:, :1]) & (column < spans[:, 1:])
    if recipe.layout == "holes":
        inside = (column > spans[:, :1]) & (column < spans[:, 1:] - 1)
        mask &= ~(inside & draw.chance(0.4, rows, width))
    if recipe.empty == "rows" and rows > 1:
        mask[draw.random.sample(range(rows), max(1, rows // 3))] = False
    return mask


def _span(draw: Draw, row: int) -> tuple[int, int]:
    layout, (rows, width) = draw.recipe.layout, draw.slots
    if layout == "full":
        return 0, width
    # The first row is long and the second short, so that lengths differ and padding exists.
    if row == 0:
        length = width if rows > 1 and draw.random.random() < 0.7 else max(1, width - 1)
    else:
        length = draw.random.randint(1, max(1, width // 2) if row == 1 else width)
    spare = width - length
    start = {"left": spare, "both": draw.random.randint(spare > 1, spare - (spare > 1))}
    return start.get(layout, 0), start.get(layout, 0) + length

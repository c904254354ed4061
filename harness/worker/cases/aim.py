"""Moving tokens to just inside and just outside the edges that a reference records."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rlparity.families import Draw, Family, Tensors
from rlparity.families.regimes import CLOSE_EDGES
from rlparity.references import Reference
from rlparity.worker.sides.prediction import FlatFields, valid_tokens

OFFSETS = (1e-4, -1e-4, 2e-3, -2e-3, 3e-2, -3e-2)
CLOSE_OFFSETS = (3e-5, -3e-5)
"""Just beyond the band in which either branch is excused."""
STEPS = 7


def aim_at_edges(
    references: Sequence[Reference], family: Family, tensors: Tensors, draw: Draw
) -> Tensors:
    """Solves margin = offset by the secant method, so that any formula can be aimed at."""
    mask = tensors["mask"]
    if not mask.any():
        return tensors
    edges, read = _margins(references, family, tensors)
    movable = [
        spec
        for spec in family.fields
        if spec.role == "trained" and spec.name in read and tensors[spec.name].shape == mask.shape
    ]
    if not len(edges) or not movable:
        return tensors
    spec, row = movable[0], mask.nonzero()[:, 0]
    # One edge and offset a row, since a sequence-level edge moves with the whole row.
    chosen = (row + draw.random.randrange(len(edges))) % len(edges)
    offsets = CLOSE_OFFSETS if dict(draw.recipe.own).get(CLOSE_EDGES) else OFFSETS
    offset = torch.tensor([draw.random.choice(offsets) for _ in mask], dtype=torch.float64)[row]

    def moved(x: Tensor) -> Tensors:
        return tensors | {spec.name: tensors[spec.name].masked_scatter(mask, x)}

    def miss(x: Tensor) -> Tensor:
        return _margins(references, family, moved(x))[0].gather(0, chosen[None])[0] - offset

    start = tensors[spec.name][mask]
    x, last_x, last_miss = start - 0.05, start, edges.gather(0, chosen[None])[0] - offset
    for _ in range(STEPS):
        now = miss(x)
        step = (now * (x - last_x) / (now - last_miss)).nan_to_num(0.0).clamp(-1, 1)
        x, last_x, last_miss = x - step, x, now
    x = torch.where(last_miss.abs() < 0.1, x, start)
    return moved(x if spec.bounds == (None, None) else x.clamp(*spec.bounds))


def _margins(
    references: Sequence[Reference], family: Family, tensors: Tensors
) -> tuple[Tensor, set[str]]:
    """Edges × tokens, and the fields that the references read."""
    fields = FlatFields(family, tensors.__getitem__)
    tokens = valid_tokens(fields)
    for reference in references:
        reference(tokens)
    margins = [edge.margin for edge in tokens.edges if edge.margin.shape == tokens.row.shape]
    return (torch.stack(margins) if margins else torch.empty(0)), set(fields)

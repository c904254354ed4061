"""From a recipe to a concrete case."""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import torch
from torch import Tensor

from rlparity.families import Domain, Draw, Family, Tensors
from rlparity.families.masks import draw_mask
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings, Split
from rlparity.references import Reference
from rlparity.worker.aim import aim_at_edges
from rlparity.worker.case import Case, over_slots
from rlparity.worker.suite import Subject

SHARED_CASES = 512
"""Kept for the other settings and targets of a worker. No tensor of a case is ever written to."""


def build_case(
    subject: Subject, recipe: Recipe, settings: Settings, dtype: torch.dtype | None = None
) -> Case:
    target = subject.target
    aims: tuple[Reference, ...] = ()
    if recipe.ratios == "edges":
        aims = tuple(filter(None, (subject.reference(name, settings) for name in target.claims)))
    build = _build if aims else shared_case
    family = replace(target.family, fields=tuple(target.family.fields), recipes=())
    return replace(
        build(family, subject.domain, target.ranks, recipe, dtype, aims), settings=settings
    )


def _build(
    family: Family,
    domain: Domain,
    ranks: bool,
    recipe: Recipe,
    dtype: torch.dtype | None,
    aims: tuple[Reference, ...],
) -> Case:
    draw = Draw(domain.fit(recipe), domain)
    tensors = draw_fields(family, draw, draw_mask(draw))
    if recipe.ratios == "edges":
        tensors = aim_at_edges(aims, family, tensors, draw)
    tensors = refill(family, domain, tensors, draw.generator)
    dtype = dtype or getattr(torch, draw.recipe.dtype)
    tensors = {k: t.to(dtype) if t.is_floating_point() else t for k, t in tensors.items()}
    pad = draw.random.choice([(0, 1), (0, 3), (2, 0), (1, 4), (0, 2 + min(draw.recipe.width, 40))])
    return Case(tensors, {}, pad, draw_split(draw, tensors, ranks), recipe.seed)


shared_case = lru_cache(SHARED_CASES)(_build)


def draw_fields(family: Family, draw: Draw, mask: Tensor) -> Tensors:
    draw.tensors["mask"] = mask
    for spec in family.fields:
        draw.tensors[spec.name] = spec.draw(draw)
    return draw.tensors


def follows_rows(domain: Domain, name: str) -> bool:
    """Whether a slot field is constant along the whole row, padding included."""
    return domain.row_advantages and name == "advantages"


def refill(family: Family, domain: Domain, tensors: Tensors, generator: torch.Generator) -> Tensors:
    """New filler in every masked slot."""
    mask = tensors["mask"]
    if mask.all():
        return tensors
    filled = dict(tensors)
    for name, tensor in tensors.items():
        if name == "mask" or family.axis(name) != "slot" or follows_rows(domain, name):
            continue
        if tensor.is_floating_point():
            low, high = family.by_name[name].filler
            filler = torch.empty_like(tensor).uniform_(low, high, generator=generator)
        else:
            order = torch.randperm(mask.numel(), generator=generator)
            filler = tensor.flatten(0, 1)[order].reshape(tensor.shape)
        filled[name] = torch.where(over_slots(mask, tensor), tensor, filler)
    return filled


def draw_split(draw: Draw, tensors: Tensors, ranks: bool) -> Split:
    units = draw.domain.units(tensors)
    micro_batches = [
        [row for unit in units[start:stop] for row in unit]
        for start, stop in pairwise([0, *_cuts(draw, len(units)), len(units)])
    ]
    half, odd = divmod(len(micro_batches), 2)
    if ranks and draw.recipe.parts == "ranks" and half and not (odd and draw.domain.equal_parts):
        return [micro_batches[:half], micro_batches[half:]]
    return [micro_batches]


def _cuts(draw: Draw, count: int) -> list[int]:
    parts = draw.recipe.parts
    if count < 2:
        return []
    if draw.domain.equal_parts:
        ways = [n for n in range(2, count + 1) if count % n == 0]
        size = count // (ways[0] if parts == "halves" else draw.random.choice(ways[:3]))
        return list(range(size, count, size))
    if parts == "halves":
        return [count // 2]
    if parts == "rows":
        return list(range(1, count, max(1, count // 8)))
    wanted = draw.random.randint(1, 2) + (parts == "ranks")
    return sorted(draw.random.sample(range(1, count), min(count - 1, wanted)))

"""From a recipe to a concrete case."""

from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise

import torch

from rlparity.families import Domain, Draw, Family, Tensors
from rlparity.families.case import Case, cast_to
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings, Split
from rlparity.references import Reference
from rlparity.worker.cases.aim import aim_at_edges
from rlparity.worker.targets.subject import Subject

SHARED_CASES = 512
"""Kept for the other settings and targets of a worker."""
_SEEDS_A_STEP = 7919


def build_case(
    subject: Subject, recipe: Recipe, settings: Settings, dtype: torch.dtype | None = None
) -> Case:
    target = subject.target
    aims: tuple[Reference, ...] = ()
    if recipe.ratios == "edges":
        aims = tuple(filter(None, (subject.reference(name, settings) for name in target.claims)))
    family = replace(target.family, fields=tuple(target.family.fields), recipes=())
    build = partial(_build if aims else shared_case, family, subject.domain, target.ranks, dtype)
    earlier = tuple(
        build(aims, replace(recipe, seed=recipe.seed + _SEEDS_A_STEP * step)).tensors
        for step in range(1, recipe.steps)
    )
    return replace(build(aims, recipe), settings=settings, earlier=earlier)


def _build(
    family: Family,
    domain: Domain,
    ranks: bool,
    dtype: torch.dtype | None,
    aims: tuple[Reference, ...],
    recipe: Recipe,
) -> Case:
    draw = Draw(domain.fit(recipe), domain)
    tensors = family.fill(draw)
    if recipe.ratios == "edges":
        tensors = aim_at_edges(aims, family, tensors, draw)
    tensors = family.transformations(family.by_name, domain).refilled(tensors, draw.generator)
    tensors = cast_to(dtype or getattr(torch, draw.recipe.dtype), tensors)
    pad = draw.random.choice([(0, 1), (0, 3), (2, 0), (1, 4), (0, 2 + min(draw.recipe.width, 40))])
    return Case(tensors, {}, pad, draw_split(draw, tensors, ranks), recipe.seed, recipe=recipe)


shared_case = lru_cache(SHARED_CASES)(_build)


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

"""From a recipe to a concrete case."""

from dataclasses import replace
from functools import lru_cache, partial

import torch

from rlparity.families import Domain, Draw, Family
from rlparity.families.case import Case, cast_to
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.references import Reference
from rlparity.references.core.conventions import has_state
from rlparity.worker.cases.aim import aim_at_edges
from rlparity.worker.targets.listing import claimed_references
from rlparity.worker.targets.subject import Subject

SHARED_CASES = 512
"""Kept for the other settings and targets of a worker."""
_SEEDS_A_STEP = 7919


def build_case(
    subject: Subject, recipe: Recipe, settings: Settings, dtype: torch.dtype | None = None
) -> Case:
    target, transform = subject.target, subject.transform
    if subject.run and subject.run.shape.group:
        recipe = transform.in_groups_of(subject.run.shape.group, recipe)
    history = recipe.history if recipe.history and keeps_state(subject) else ()
    recipe = transform.fit(replace(recipe, history=()))
    aims: tuple[Reference, ...] = ()
    if recipe.ratios == "edges":
        aims = tuple(filter(None, (subject.reference(name, settings) for name in subject.results)))
    family = replace(target.family, fields=tuple(target.family.fields), recipes=())
    build = partial(_build if aims else shared_case, family, subject.domain, target.ranks, dtype)
    before = [transform.fit(each) for each in history for _ in range(each.steps)]
    earlier = tuple(
        build(aims, replace(each, dtype=recipe.dtype, seed=recipe.seed + _SEEDS_A_STEP * n)).tensors
        for n, each in enumerate([*before, *[recipe] * (recipe.steps - 1)], start=1)
    )
    return replace(build(aims, recipe), settings=settings, earlier=earlier)


def keeps_state(subject: Subject) -> bool:
    runs_on = any(each.steps > 1 for each in subject.target.family.recipes)
    return runs_on and any(map(has_state, claimed_references(subject)))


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
    transform = family.transformations(family.by_name, domain)
    tensors = transform.refilled(tensors, draw.generator)
    tensors = cast_to(dtype or getattr(torch, draw.recipe.dtype), tensors)
    pad = draw.random.choice([(0, 1), (0, 3), (2, 0), (1, 4), (0, 2 + min(draw.recipe.width, 40))])
    return Case(tensors, {}, pad, transform.dealt(draw, tensors, ranks), recipe.seed, recipe=recipe)


shared_case = lru_cache(SHARED_CASES)(_build)

"""Rewards of responses, and the groups that share a prompt."""

import torch
from torch import Tensor

from rlparity.families.field import Draw, Field
from rlparity.model.recipe import Recipe

GROUP_SIZE, HALF_TIED, MARKS, LARGE_IDS = "group_size", "half_tied", "marks", "large_ids"
"""Regimes that only a recipe can switch on."""


def draw_group(draw: Draw) -> Tensor:
    sizes = _sizes(draw)
    # Ids are any integers: not sorted, not dense, not all positive.
    labels = draw.random.sample(range(-20, 1000 + 4 * len(sizes)), len(sizes))
    if draw.random.random() < 0.3:
        labels = list(range(len(sizes)))
    if dict(draw.recipe.own).get(LARGE_IDS):  # Neighbours, which float32 cannot tell apart.
        labels = [2**24 + n for n in range(len(sizes))]
    group = [label for label, size in zip(labels, sizes, strict=True) for _ in range(size)]
    if draw.recipe.groups == "interleaved" and draw.domain.groups == "any":
        group = group[0::2] + group[1::2]
    return torch.tensor(group)


def _sizes(draw: Draw) -> list[int]:
    rows, regime, least = draw.recipe.rows, draw.recipe.groups, draw.domain.min_group
    if (size := int(dict(draw.recipe.own).get(GROUP_SIZE) or 0)) and rows % size == 0:
        return [size] * (rows // size)
    if regime == "single":
        return [rows]
    if regime == "equal" or draw.domain.groups == "equal":
        smallest = least if regime == "singletons" else max(least, 2)
        divisors = [size for size in range(smallest, rows // 2 + 1) if rows % size == 0] or [rows]
        size = divisors[0] if regime == "singletons" else draw.random.choice(divisors)
        return [size] * (rows // size)
    sizes = [least] if regime == "singletons" else []
    while (left := rows - sum(sizes)) > 0:
        sizes.append(min(left, max(least, 2) + (len(sizes) + draw.random.randint(0, 1)) % 3))
    if len(sizes) > 1 and sizes[-1] < (least if regime == "singletons" else max(least, 2)):
        sizes[-2:] = [sizes[-2] + sizes[-1]]
    return sizes


def draw_rewards(draw: Draw) -> Tensor:
    rows, regime = draw.recipe.rows, draw.recipe.rewards
    if marks := dict(draw.recipe.own).get(MARKS):
        return _marked(draw, str(marks))
    if regime == "binary":
        return draw.chance(0.5, rows).double()
    if regime in ("equal", "nearly_equal"):
        index = draw.tensors["group"].unique(return_inverse=True)[1]
        levels = (5 * (1 + (19 * draw.uniform(rows)).floor()))[index] / 100
        if dict(draw.recipe.own).get(HALF_TIED):
            levels = torch.where(index % 2 == 0, levels, (11 * draw.uniform(rows)).floor() / 10)
        return levels + (regime == "nearly_equal") * 1e-3 * draw.normal(rows)
    return draw.normal(rows) * {"normal": 1.0, "tiny": 1e-5, "large": 1e3}[regime]


def _marked(draw: Draw, marks: str) -> Tensor:
    """As a verifier marks: one right answer a group, one wrong, partial credit, or penalties."""
    group = draw.tensors["group"]
    is_first = torch.cat([torch.ones(1), (group[1:] != group[:-1]).double()]).double()
    quarters = (5 * draw.uniform(len(group))).floor() / 4
    kinds = {"one_right": is_first, "one_wrong": 1 - is_first, "partial": quarters}
    return kinds.get(marks, quarters - 1.25)


GROUP = Field("group", draw_group, axis="row")
REWARDS = Field("rewards", draw_rewards, axis="row")

GROUP_RECIPES = (
    Recipe(rows=9, groups="interleaved", layout="both"),
    Recipe(rows=6, groups="singletons", dtype="float64"),
    Recipe(rows=8, groups="unequal", rewards="tiny"),
    Recipe(rows=8, groups="equal", rewards="binary"),
    Recipe(rows=56, width=3, groups="equal", rewards="equal"),
    Recipe(rows=7, width=2, groups="single", rewards="equal"),
    Recipe(rows=8, width=2, groups="single", rewards="equal"),
    Recipe(rows=11, width=2, groups="single", rewards="equal"),
    Recipe(rows=8, groups="equal", rewards="nearly_equal"),
    Recipe(rows=6, groups="unequal", rewards="large", layout="holes"),
)
# How a group's mean is rounded depends on its size, and on how many groups are summed at once.
TIED_RECIPES = tuple(
    Recipe(rows=8 * size, width=2, rewards="equal", own=((GROUP_SIZE, size),)) for size in (8, 16)
)
# Where rewards are added one by one, as by `index_add`, the error grows with the group.
LARGE_TIED_RECIPE = Recipe(rows=8 * 64, width=1, rewards="equal", own=((GROUP_SIZE, 64),))
MARKED_RECIPES = tuple(
    Recipe(rows=size * groups, width=width, layout=layout, own=((GROUP_SIZE, size), *own.items()))  # type: ignore[arg-type]
    for size, groups, width, layout, own in (
        (16, 2, 2, "full", {MARKS: "one_right", LARGE_IDS: True}),
        (64, 2, 1, "full", {MARKS: "one_right"}),
        (64, 2, 1, "full", {MARKS: "one_wrong"}),
        (8, 3, 4, "right", {MARKS: "partial"}),
        (8, 3, 4, "right", {MARKS: "negative"}),
    )
)

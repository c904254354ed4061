"""Batches of generated tokens, and the variants of them that some targets need."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from rlparity.families.domain import Domain
from rlparity.families.family import Family
from rlparity.families.field import Draw, Field
from rlparity.families.group_fields import (
    GROUP,
    GROUP_RECIPES,
    LARGE_TIED_RECIPE,
    MARKED_RECIPES,
    REWARDS,
    TIED_RECIPES,
)
from rlparity.families.regimes import (
    CLOSE_RECIPE,
    EXTREME_RECIPES,
    LARGE_RECIPES,
    RATIO_RECIPES,
    RICH_RECIPES,
    SHAPE_RECIPES,
)
from rlparity.model.recipe import ORDINARY_LOG_RATIO

VOCABULARY = 5


def draw_log_ratio(draw: Draw) -> Tensor:
    (rows, width), regime, size = draw.slots, draw.recipe.ratios, draw.recipe.magnitude
    noise = draw.normal(rows, width)
    if regime in ("zero", "tiny"):
        return noise.sign() * (1e-6 if regime == "tiny" else 0.0)
    small = 0.25 * noise + 0.2 * draw.normal(rows, 1)
    if regime == "spread":
        return noise.sign() * abs(size) * draw.uniform(rows, width) ** 2
    if regime not in ("token", "row"):
        return small
    # Beyond the ordinary range one sign at a time, so that the true result may stay finite.
    signs = torch.ones(rows, 1)
    if abs(size) <= ORDINARY_LOG_RATIO:
        signs[1::2] = -1
    large = size * signs * (1 - 0.1 * draw.uniform(rows, 1))
    if regime == "row":
        return large + 0.01 * noise
    chosen = (draw.uniform(rows, width) + draw.tensors["mask"]).argmax(1, keepdim=True)
    return small.scatter(1, chosen, large)


def draw_logp(draw: Draw) -> Tensor:
    spread = draw.uniform(*draw.slots)
    level = {
        "typical": -0.02 - 4 * spread**2,
        "certain": -1e-3 * spread * (spread > 0.4),
        "unlikely": -10 - 20 * spread,
        "mixed": -30 * spread**4,
    }[draw.recipe.logp]
    old = draw.shared["old_logp"] = draw_log_ratio(draw)
    ref = draw.shared["ref_logp"] = draw_log_ratio(draw)
    # Lowered as far as it takes to keep the other two log-probs at most 0.
    return level + torch.minimum(old, ref).clamp(max=0)


def draw_anchor(name: str, draw: Draw) -> Tensor:
    return draw.tensors["logp"] - draw.shared[name]


def draw_rollout_logp(draw: Draw) -> Tensor:
    mismatch = 0.4 * draw.normal(*draw.slots) + 0.2 * draw.normal(draw.recipe.rows, 1)
    return (draw.tensors["old_logp"] + mismatch).clamp(max=0)


def draw_advantages(draw: Draw) -> Tensor:
    (rows, width), regime = draw.slots, draw.recipe.advantages
    constant = draw.domain.row_advantages or draw.random.random() < 0.25
    shape = (rows, 1 if constant else width)
    values = draw.normal(*shape)
    if regime in ("positive", "negative"):
        values = values.abs() * (1 if regime == "positive" else -1)
    elif regime == "zeros":
        values = values * draw.chance(0.6, *shape) + 0.0
    values = values * {"large": 100.0, "tiny": 1e-3}.get(regime, 1.0)
    return values.expand(rows, width).clone()


def draw_slot_rewards(draw: Draw) -> Tensor:
    values = draw.normal(*draw.slots) * {"tiny": 1e-5, "large": 1e3}.get(draw.recipe.rewards, 1.0)
    return (values > 0.5).double() if draw.recipe.rewards == "binary" else values


def _near_values(spread: float, draw: Draw) -> Tensor:
    return draw.tensors["values"] + spread * draw.normal(*draw.slots)


def _logits(draw: Draw) -> Tensor:
    return draw.normal(*draw.slots, VOCABULARY) * (1 if draw.recipe.logp == "typical" else 4)


AT_MOST_ZERO = (None, 0.0)
LOGP = Field("logp", draw_logp, role="trained", bounds=AT_MOST_ZERO)
OLD_LOGP, REF_LOGP = (
    Field(name, partial(draw_anchor, name), role="frozen", bounds=AT_MOST_ZERO, ratio_to="logp")
    for name in ("old_logp", "ref_logp")
)
ROLLOUT_LOGP = Field("rollout_logp", draw_rollout_logp, role="frozen", bounds=AT_MOST_ZERO)
"""The inference engine's log-probs: near `old_logp`, but not equal."""

# A recipe's place is its seed, and so new ones go last.
_OF_LOSSES = (*RICH_RECIPES, *RATIO_RECIPES, *SHAPE_RECIPES, *EXTREME_RECIPES)
_OF_SHAPES = (*RICH_RECIPES, *SHAPE_RECIPES, *LARGE_RECIPES)
_OF_GROUPS = (*RICH_RECIPES, *GROUP_RECIPES, *SHAPE_RECIPES, *TIED_RECIPES)
_OF_REAL_GROUPS = (*MARKED_RECIPES, *LARGE_RECIPES, LARGE_TIED_RECIPE)

TOKENS = Family(
    "tokens",
    (
        LOGP,
        OLD_LOGP,
        REF_LOGP,
        Field("advantages", draw_advantages, role="frozen"),
        GROUP,
        REWARDS,
        Field("token_rewards", draw_slot_rewards),
        Field("values", lambda draw: draw.normal(*draw.slots)),
        Field(
            "entropy",
            lambda draw: 3 * draw.uniform(*draw.slots),
            role="trained",
            filler=(0.0, 5.0),
            bounds=(0.0, None),
        ),
    ),
    (*_OF_LOSSES, CLOSE_RECIPE, *LARGE_RECIPES),
)
GROUPS = replace(TOKENS, name="groups", recipes=(*_OF_GROUPS, *_OF_REAL_GROUPS))
EVERY_REGIME = replace(
    TOKENS, recipes=(*_OF_LOSSES, *GROUP_RECIPES, *TIED_RECIPES, *_OF_REAL_GROUPS)
)
"""For a target that does not say what it is."""
PAIRS = replace(TOKENS, name="pairs", domain=Domain(pairs=True))
CRITIC = replace(TOKENS, name="critic", recipes=_OF_SHAPES).having(
    Field("new_values", partial(_near_values, 0.6), role="trained"),
    Field("returns", partial(_near_values, 1.0), role="frozen"),
)
LOGITS = replace(TOKENS, name="logits", recipes=_OF_SHAPES).having(
    Field("logits", _logits, role="trained"),
    Field("ref_logits", _logits, role="frozen"),
    Field("token_ids", lambda draw: (VOCABULARY * draw.uniform(*draw.slots)).long()),
)

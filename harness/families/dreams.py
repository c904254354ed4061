"""Unpadded trajectories, what a world model predicts of them, and the weights of a tiny one."""

from dataclasses import replace

from torch import Tensor

from rlparity.families.domain import Domain
from rlparity.families.family import Family
from rlparity.families.field import Draw, Field
from rlparity.families.token_fields import draw_slot_rewards
from rlparity.families.transitions import ACTION_SIZE, OBSERVATION_SIZE, TRANSITIONS, weights
from rlparity.model.recipe import Recipe

BINS = 41
LATENTS = (2, 3)
"""Categorical variables and their classes; or a Gaussian's means and spreads."""


def _predicted(name: str, size: float, *shape: int) -> Field:
    def draw_it(draw: Draw) -> Tensor:
        # A head that starts at zero predicts exactly 0.
        share = 0.6 if draw.recipe.advantages == "zeros" else 1.0
        kept = draw.chance(share, *draw.slots, *shape)
        return size * draw.normal(*draw.slots, *shape) * kept + 0.0

    return Field(name, draw_it, role="trained")


def _reward_head(draw: Draw) -> Tensor:
    return draw.normal(1, OBSERVATION_SIZE) * (300 if draw.recipe.rewards == "large" else 1)


DREAMS = Family(
    "dreams",
    (
        *(
            TRANSITIONS.by_name[name]
            for name in ("actor", "critic", "terminated", "truncated", "reward", "observation")
        ),
        TRANSITIONS.by_name["noise"],
        weights("target_critic", 1, OBSERVATION_SIZE),
        weights("bin_head", BINS, OBSERVATION_SIZE),
        weights("dynamics", OBSERVATION_SIZE, OBSERVATION_SIZE + ACTION_SIZE),
        weights("continue_head", 1, OBSERVATION_SIZE),
        replace(weights("reward_head"), draw=_reward_head),
        Field("returns", draw_slot_rewards),
        Field("next_values", draw_slot_rewards),
        _predicted("prior", 1.5, *LATENTS),
        _predicted("posterior", 1.5, *LATENTS),
        _predicted("decoded", 1.0, OBSERVATION_SIZE),
        _predicted("predicted_reward", 1.0),
        _predicted("reward_logits", 1.0, BINS),
        _predicted("continue_logit", 2.0),
    ),
    (
        Recipe(rows=4, width=5),
        Recipe(rows=6, width=4, rewards="large", episodes="truncated"),
        Recipe(rows=5, width=6, rewards="binary", episodes="terminated", advantages="zeros"),
        Recipe(rows=3, width=3, rewards="tiny", dtype="float64"),
        Recipe(rows=16, width=15, episodes="unbroken"),
        Recipe(rows=1, width=5),
        Recipe(rows=5, width=1),
        Recipe(rows=1, width=1),
    ),
    Domain(padding="none", max_rows=16, max_width=15),
)
"""A trajectory that is imagined starts at its row's first observation, and has the row's noise."""

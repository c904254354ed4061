"""Padded trajectories of a control task, and the weights of the tiny networks that read them.

A row may hold several episodes. The networks are those of `rlparity.references.control.networks`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor

from rlparity.families.case import Case
from rlparity.families.family import Family
from rlparity.families.field import Draw, Field
from rlparity.families.token_fields import draw_log_ratio, draw_slot_rewards
from rlparity.families.transformations import Transformations
from rlparity.model.recipe import ORDINARY_LOG_RATIO, Recipe
from rlparity.references.control.networks import gaussian, scalar

OBSERVATION_SIZE = 3
ACTION_SIZE = 2
CHOICES = 4
"""The number of discrete actions."""
CRITICS = 2
UNIFORM_ACTIONS = 2
"""Actions drawn from the uniform density at each step."""
ATOMS, SUPPORT_BOUND = 5, 2.0
QUANTILES = 4
PROXIMAL = 0.9
"""The weights of a delayed Gaussian policy are this multiple of its own."""


def draw_terminated(draw: Draw) -> Tensor:
    regime = draw.recipe.episodes
    ends = draw.shared["ends"] = draw.chance(0.0 if regime == "unbroken" else 0.3, *draw.slots)
    return ends & draw.chance({"terminated": 1.0, "mixed": 0.5}.get(regime, 0.0), *draw.slots)


def draw_truncated(draw: Draw) -> Tensor:
    # An episode may end on the very step at which its time runs out.
    both = draw.chance(0.25 if draw.recipe.episodes == "mixed" else 0.0, *draw.slots)
    return draw.shared["ends"] & (~draw.tensors["terminated"] | both)


def draw_next(name: str, draw: Draw) -> Tensor:
    """The following step's entry while an episode goes on, and a fresh one where it stops."""
    current, mask = draw.tensors[name], draw.tensors["mask"]
    goes_on = ~draw.shared["ends"] & mask.roll(-1, 1)
    goes_on[:, -1] = False
    following = draw.normal(*current.shape)
    following[goes_on] = current.roll(-1, 1)[goes_on]
    return following


def draw_old_logp(draw: Draw) -> Tensor:
    policy = gaussian(draw.tensors["actor"], draw.tensors["observation"])
    log_ratio = draw_log_ratio(draw).clamp(-ORDINARY_LOG_RATIO, ORDINARY_LOG_RATIO)
    return policy.log_prob(draw.tensors["action"]) - log_ratio


def draw_old_policy(part: Literal["loc", "scale"], draw: Draw) -> Tensor:
    policy = gaussian(draw.tensors["actor"], draw.tensors["observation"])
    drift = {"zero": 0.0, "tiny": 0.03}.get(draw.recipe.ratios, 0.3) * _actions(draw)
    return policy.loc + drift if part == "loc" else policy.scale * drift.exp()


def draw_advantages(draw: Draw) -> Tensor:
    values, regime = draw.normal(*draw.slots), draw.recipe.advantages
    if regime in ("positive", "negative"):
        return values.abs() * (1 if regime == "positive" else -1)
    if regime == "zeros":
        return values * draw.chance(0.6, *draw.slots) + 0.0
    return values * {"large": 100.0, "tiny": 1e-3}.get(regime, 1.0)


def _near_critic(spread: float, draw: Draw) -> Tensor:
    value = scalar(draw.tensors["critic"], draw.tensors["observation"])
    return value + spread * draw.normal(*draw.slots)


def _observations(draw: Draw) -> Tensor:
    return draw.normal(*draw.slots, OBSERVATION_SIZE)


def _noise(draw: Draw) -> Tensor:
    return draw.normal(*draw.slots, ACTION_SIZE)


def _actions(draw: Draw, *count: int) -> Tensor:
    return 2 * draw.uniform(*draw.slots, *count, ACTION_SIZE) - 1


def weights(name: str, *shape: int) -> Field:
    # A delayed copy has no gradient in any framework, so it is data and `detach` leaves it alone.
    role: Literal["data", "trained"] = "data" if name.startswith("target_") else "trained"
    return Field(name, lambda draw: 0.6 * draw.normal(*shape), axis="shared", role=role)


def _input(name: str, draw: Callable[[Draw], Tensor], low: float, high: float) -> Field:
    """What a network or a sampler reads. NaN there spreads in the stand-in, not in the loss."""
    return Field(name, draw, filler=(low, high), poison=False)


def _apart(draw: Draw, stream: int) -> Tensor:
    """From a generator of its own, so that the cases in stored acceptances stay as they are."""
    own = torch.Generator().manual_seed(draw.recipe.seed + stream)
    return torch.rand(draw.slots, generator=own, dtype=torch.float64)


_STEPS_AHEAD = Field("steps_ahead", lambda draw: 1 + (3 * _apart(draw, 1)).long())
_PRIORITY = replace(
    _input("priority", lambda draw: 0.1 + 0.9 * _apart(draw, 2), 0.1, 1), bounds=(0.1, None)
)
_PAIR_SIZE = OBSERVATION_SIZE + ACTION_SIZE
_NETWORKS = (
    weights("actor", 2 * ACTION_SIZE, OBSERVATION_SIZE),
    weights("controller", ACTION_SIZE, OBSERVATION_SIZE),
    weights("target_controller", ACTION_SIZE, OBSERVATION_SIZE),
    weights("chooser", CHOICES, OBSERVATION_SIZE),
    weights("critic", 1, OBSERVATION_SIZE),
    weights("q", CRITICS, 1, _PAIR_SIZE),
    weights("target_q", CRITICS, 1, _PAIR_SIZE),
    weights("action_q", CRITICS, CHOICES, OBSERVATION_SIZE),
    weights("target_action_q", CRITICS, CHOICES, OBSERVATION_SIZE),
    weights("discriminator", 1, _PAIR_SIZE),
    weights("log_alpha"),
    weights("log_alpha_prime"),
)
_STEPS = (
    Field("terminated", draw_terminated),
    Field("truncated", draw_truncated),
    Field("reward", draw_slot_rewards),
    _input("observation", _observations, -3, 3),
    _input("action", _actions, -1, 1),
)
_OLD_LOGP = Field("old_logp", draw_old_logp, role="frozen")

# Few, since a call of a control loss costs a hundred times that of a token loss.
_RECIPES = (
    Recipe(rows=4, width=7, layout="holes", ratios="spread"),
    Recipe(rows=6, width=5, layout="both", episodes="truncated", dtype="float64"),
    Recipe(rows=5, width=6, empty="rows", episodes="terminated", advantages="zeros"),
    Recipe(rows=4, width=9, layout="left", ratios="spread", magnitude=18.0, rewards="large"),
    Recipe(rows=4, width=4, layout="full", ratios="zero", rewards="binary"),
    Recipe(ratios="tiny", rewards="tiny", advantages="tiny"),
    Recipe(rows=3, width=1000, episodes="unbroken"),
    Recipe(rows=130, width=12),
    Recipe(rows=1, width=5),
    Recipe(rows=5, width=1, layout="full"),
    Recipe(rows=1, width=1, layout="full"),
    Recipe(rows=2, width=3, empty="all"),
)

TRANSITIONS = Family(
    "transitions",
    (
        *_NETWORKS,
        *_STEPS,
        _input("next_observation", partial(draw_next, "observation"), -3, 3),
        Field("choice", lambda draw: (CHOICES * draw.uniform(*draw.slots)).long()),
        _OLD_LOGP,
        Field("old_loc", partial(draw_old_policy, "loc"), filler=(-3, 3)),
        Field("old_scale", partial(draw_old_policy, "scale"), filler=(0.5, 2), bounds=(0.1, None)),
        Field("advantages", draw_advantages, role="frozen"),
        Field("values", partial(_near_critic, 0.5)),
        Field("returns", partial(_near_critic, 1.2), role="frozen"),
        _input("policy_observation", _observations, -3, 3),
        _input("policy_action", _actions, -1, 1),
        _input("noise", _noise, -3, 3),
        _input("next_noise", _noise, -3, 3),
        _input("uniform_actions", lambda draw: _actions(draw, UNIFORM_ACTIONS), -1, 1),
        _input("mixture", lambda draw: draw.uniform(*draw.slots), 0, 1),
        _STEPS_AHEAD,
        _PRIORITY,
    ),
    _RECIPES,
)
"""For losses. `actor` is a Gaussian policy, `controller` a deterministic one and `chooser` a
categorical one. `q` and `action_q` are pairs of critics, for continuous and discrete actions.
`steps_ahead` is the n of an n-step transition, and `priority` its weight in prioritised replay."""


def _saturating(draw: Draw) -> Tensor:
    gain = draw.recipe.magnitude / 3 if draw.recipe.ratios == "spread" else 1.0
    return 0.6 * gain * draw.normal(2 * ACTION_SIZE, OBSERVATION_SIZE)


SATURATING = TRANSITIONS.having(replace(TRANSITIONS.by_name["actor"], draw=_saturating))
"""In some cases the policy's mean lies where tanh rounds to ±1."""
# With as many steps as atoms, a broadcast along the wrong one of them raises nothing.
_SQUARE = Recipe(rows=ATOMS, width=1, layout="full", episodes="unbroken")
DISTRIBUTIONS = replace(TRANSITIONS, recipes=(*_RECIPES[:3], _SQUARE, *_RECIPES[3:])).having(
    *(weights(f"{kind}atom_q", ATOMS * CHOICES, OBSERVATION_SIZE) for kind in ("", "target_")),
    *(weights(f"{kind}quantile_q", CRITICS, QUANTILES, _PAIR_SIZE) for kind in ("", "target_")),
)
"""With critics that give each discrete action a distribution, or a continuous one quantiles."""


class Unbroken(Transformations):
    def keeping_columns(self, case: Case, columns: list[int]) -> Case:
        """An episode is truncated where steps were dropped, so that the next one is no stranger."""
        gaps = torch.tensor([later != own + 1 for own, later in pairwise(columns)] + [False])
        cut = super().keeping_columns(case, columns)
        return cut.having(truncated=cut.tensors["truncated"] | gaps)


EPISODES = Family(
    "episodes",
    (
        replace(TRANSITIONS.by_name["actor"], role="data"),
        *_STEPS,
        replace(_OLD_LOGP, role="data"),
        Field("values", lambda draw: draw.normal(*draw.slots)),
        Field("next_values", partial(draw_next, "values")),
        _STEPS_AHEAD,
    ),
    _RECIPES,
)
"""For value estimators, which train nothing."""
UNBROKEN_EPISODES = replace(EPISODES, transformations=Unbroken)
"""For code that takes a step's next value from the step after it."""

"""Inputs that only some of Trinity's functions take."""

from dataclasses import replace

import torch
from torch import Tensor

from rlparity.families import GROUPS, TOKENS, Draw, Field


def _labels(count: int, draw: Draw) -> Tensor:
    return (count * draw.uniform(draw.recipe.rows)).long()


def _runs(draw: Draw) -> Tensor:
    # Rounding shows only among many runs with equal rewards.
    return _labels(100 if draw.recipe.rewards == "equal" else 3, draw)


def _experts(draw: Draw) -> Tensor:
    return _labels(2, draw) if draw.recipe.rows > 1 else torch.tensor([draw.recipe.seed % 2])


# Fixed recipes get consecutive seeds, so one of these holds no expert's row and one nothing else.
_ONE_TOKEN = replace(TOKENS.recipes[0], rows=1, width=1, layout="full")
WITH_EXPERT = replace(TOKENS, recipes=(*TOKENS.recipes, _ONE_TOKEN, _ONE_TOKEN)).having(
    Field("expert", _experts, axis="row")
)
STEPS = GROUPS.having(
    Field("run", _runs, axis="row"),
    Field("turn", lambda draw: torch.argsort(draw.uniform(draw.recipe.rows)), axis="row"),
    Field("state", lambda draw: _labels(4, draw), axis="row"),
)
WITH_GREEDY = GROUPS.having(
    Field("greedy_rewards", lambda draw: draw.normal(draw.recipe.rows), axis="row")
)
# Ranks among equal log-probs are arbitrary, and the usual log-probs have many ties at 0.
UNTIED = GROUPS.having(
    Field("old_logp", lambda draw: -4 * draw.uniform(*draw.slots), bounds=(None, 0.0))
)
WITH_SIGNAL = UNTIED.having(Field("expected_signal", lambda draw: 0.3 * draw.normal(*draw.slots)))

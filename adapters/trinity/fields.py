"""Inputs that only some of Trinity's functions take."""

import torch
from torch import Tensor

from rlparity.families import GROUPS, TOKENS, Draw, Field


def _labels(count: int, draw: Draw) -> Tensor:
    return (count * draw.uniform(draw.recipe.rows)).long()


def _runs(draw: Draw) -> Tensor:
    # Rounding shows only among many runs with equal rewards.
    return _labels(100 if draw.recipe.rewards == "equal" else 3, draw)


WITH_EXPERT = TOKENS.having(Field("expert", lambda draw: _labels(2, draw), axis="row"))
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

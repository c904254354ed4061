"""Statistics over the groups of rows that answer one prompt."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.reference import Expression
from rlparity.references.core.tokens import Expected, Tokens

Singleton = Literal["zero", "reward"]


class Groups:
    """Statistics over each row's group, one a row."""

    def __init__(self, group: Tensor) -> None:
        self.index = group.unique(return_inverse=True)[1]
        self.size = self.sum(torch.ones(len(group), dtype=torch.float64))

    def sum(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x).index_add(0, self.index, x)[self.index]

    def mean(self, x: Tensor) -> Tensor:
        return self.sum(x) / self.size

    def max(self, x: Tensor) -> Tensor:
        return x.scatter_reduce(0, self.index, x, "amax", include_self=False)[self.index]

    def centred(self, x: Tensor) -> Tensor:
        # Shifted first, so that equal values give exactly 0.
        shifted = x - self.max(x)
        return shifted - self.mean(shifted)

    def std(self, x: Tensor, kind: Literal["sample", "population"]) -> Tensor:
        count = (self.size - int(kind == "sample")).clamp(min=1)
        return (self.sum(self.centred(x) ** 2) / count).sqrt()

    def unless_alone(self, advantage: Tensor, rewards: Tensor, singleton: str) -> Tensor:
        """With singleton="reward", a group of one keeps its reward."""
        return torch.where((self.size == 1) & (singleton == "reward"), rewards, advantage)


class GroupAdvantage(Expression):
    """One advantage a row, from the rewards of its group"""

    family = "groups"

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        # A reward less a baseline is a difference of numbers up to the group's largest reward.
        return replace(result, scale=2 * Groups(tokens.group).max(tokens.rewards.abs()))


def outcomes(rewards: Tensor, group: Tensor) -> Tokens:
    """A batch of bare rewards, for a formula of groups to be applied to."""
    return Tokens({"rewards": rewards, "group": group}, torch.arange(len(group)), len(group))

"""Advantages from the rewards of a group of responses to one prompt: one a row."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.base import Reference
from rlparity.references.tokens import Expected, Tokens

Singleton = Literal["zero", "reward"]


class Groups:
    """Statistics over each row's group, one a row."""

    def __init__(self, group: Tensor) -> None:
        self.index = group.unique(return_inverse=True)[1]
        self.size = self.sum(torch.ones(len(group), dtype=torch.float64))

    def sum(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x).index_add(0, self.index, x)[self.index]

    def max(self, x: Tensor) -> Tensor:
        return x.scatter_reduce(0, self.index, x, "amax", include_self=False)[self.index]

    def centred(self, x: Tensor) -> Tensor:
        # Shifted first, so that equal values give exactly 0.
        shifted = x - self.max(x)
        return shifted - self.sum(shifted) / self.size

    def std(self, x: Tensor, kind: Literal["sample", "population"]) -> Tensor:
        count = (self.size - int(kind == "sample")).clamp(min=1)
        return (self.sum(self.centred(x) ** 2) / count).sqrt()


class GRPOAdvantage(Reference):
    """(r − mean) / (std + eps), within each group"""

    paper = "arXiv 2402.03300; without the std, arXiv 2503.20783"
    family = "groups"

    std: Literal["sample", "population"] | None
    eps: float = 0.0
    eps_on: Literal["std", "variance", "std_floor"] = "std"
    std_over: Literal["group", "batch"] = "group"
    singleton: Singleton = "zero"
    """What a group of one gets; "reward" takes its mean as 0 and its std as 1."""

    def __call__(self, tokens: Tokens) -> Expected:
        groups, rewards = Groups(tokens.group), tokens.rewards
        pool = groups if self.std_over == "group" else Groups(torch.zeros_like(tokens.group))
        keeps_reward = self.singleton == "reward"
        centred = torch.where((groups.size == 1) & keeps_reward, rewards, groups.centred(rewards))
        if self.std is None:
            return Expected(centred, 2 * groups.max(rewards.abs()), "row")
        std = torch.where((pool.size == 1) & keeps_reward, 1.0, pool.std(rewards, self.std))
        divisor = self.with_eps(std)
        value = torch.where(centred == 0, 0.0, centred / divisor)
        scale = pool.max(rewards.abs()) / divisor * (1 + value.abs())
        # Alone in its group a reward cancels exactly, however small the divisor.
        return Expected(value, torch.where(groups.size == 1, 1 + value.abs(), scale), "row")

    def with_eps(self, std: Tensor) -> Tensor:
        if self.eps_on == "variance":
            return (std**2 + self.eps).sqrt()
        return std + self.eps if self.eps_on == "std" else std.clamp(min=self.eps)


class RLOOAdvantage(Reference):
    """r − the mean of the group's other rewards"""

    paper = "arXiv 2402.14740"
    family = "groups"

    singleton: Singleton = "zero"

    def __call__(self, tokens: Tokens) -> Expected:
        groups, rewards = Groups(tokens.group), tokens.rewards
        value = groups.centred(rewards) * groups.size / (groups.size - 1).clamp(min=1)
        if self.singleton == "reward":
            value = torch.where(groups.size == 1, rewards, value)
        return Expected(value, 2 * groups.max(rewards.abs()), "row")

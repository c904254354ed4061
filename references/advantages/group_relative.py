"""Advantages from the rewards of a group of responses to one prompt: one a row."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.groups import Groups, Singleton, outcomes
from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens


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


class MaxRLAdvantage(Reference):
    """(r − mean) / mean within each group, and 0 where the mean is not positive"""

    paper = "arXiv 2602.02710"
    family = "groups"

    def __call__(self, tokens: Tokens) -> Expected:
        groups, rewards = Groups(tokens.group), tokens.rewards
        mean = groups.sum(rewards) / groups.size
        value = torch.where(mean > 0, groups.centred(rewards) / mean, 0.0)
        size = torch.where(mean > 0, groups.max(rewards.abs()) / mean, 1.0)
        return Expected(value, size * (1 + value.abs()), "row")


class GPGAdvantage(Reference):
    """α · (r − mean), with α = all rows / the rows of groups that give a gradient"""

    paper = "arXiv 2504.02546"
    family = "groups"

    singleton: Singleton = "zero"

    def gives_gradient(self, tokens: Tokens, centred: Tensor) -> Tensor:
        return Groups(tokens.group).max(centred.abs()) != 0

    def __call__(self, tokens: Tokens) -> Expected:
        centred = GRPOAdvantage(std=None, singleton=self.singleton)(tokens)
        counted = int(self.gives_gradient(tokens, centred.value).sum())
        return centred * (tokens.rows / max(counted, 1))


class PassAtKAdvantage(Reference):
    """The group's best reward − its best without this row, over (std + eps)"""

    paper = "arXiv 2503.19595"
    family = "groups"

    std: Literal["sample", "population"] | None = None
    eps: float = 0.0

    def __call__(self, tokens: Tokens) -> Expected:
        groups, rewards = Groups(tokens.group), tokens.rewards
        best = rewards == groups.max(rewards)
        alone = best & (groups.sum(best.double()) == 1) & (groups.size > 1)
        runner_up = groups.max(torch.where(best, -torch.inf, rewards))
        divisor = 1.0 if self.std is None else groups.std(rewards, self.std) + self.eps
        value = torch.where(alone, (rewards - runner_up) / divisor, 0.0)
        return Expected(value, groups.max(rewards.abs()) / divisor * (2 + value), "row")


class RankPenalised(Reference):
    """GRPO on r · (1 − β · k/G), where k of the group's G responses are less likely than this"""

    paper = "arXiv 2506.02355"
    family = "groups"

    beta: float
    eps: float = 0.0

    def penalised(self, tokens: Tokens) -> Tensor:
        groups = Groups(tokens.group)
        likelihood = tokens.sum_by_row(tokens.old_logp.detach()) / tokens.lengths
        less_likely = (likelihood < likelihood[:, None]) & (groups.index == groups.index[:, None])
        rank: Tensor = less_likely.sum(1)
        return tokens.rewards * (1 - self.beta * rank / groups.size)

    def __call__(self, tokens: Tokens) -> Expected:
        grpo = GRPOAdvantage(std="sample", eps=self.eps)
        return grpo(outcomes(self.penalised(tokens), tokens.group))


class DecoupledAdvantage(Reference):
    """w₁ · A(rewards) + w₂ · A(second_rewards): each kind of reward is normalised apart"""

    paper = "arXiv 2601.05242"
    family = "groups"

    each: Reference
    first_weight: float = 1.0
    second_weight: float = 1.0

    def __call__(self, tokens: Tokens) -> Expected:
        second = Tokens(
            {"group": tokens.group, "rewards": tokens.second_rewards}, tokens.row, tokens.rows
        )
        return self.each(tokens) * self.first_weight + self.each(second) * self.second_weight

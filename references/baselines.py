"""Variants of the group-relative advantage: other baselines, adjusted rewards, skipped groups."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from rlparity.references.base import Reference
from rlparity.references.groups import Groups, GRPOAdvantage, Singleton
from rlparity.references.tokens import Expected, Tokens


def outcomes(rewards: Tensor, group: Tensor) -> Tokens:
    """A batch of bare rewards, for a formula of groups to be applied to."""
    return Tokens({"rewards": rewards, "group": group}, torch.arange(len(group)), len(group))


class Reward(Reference):
    """r, with no baseline"""

    paper = "Williams 1992"
    family = "groups"

    def __call__(self, tokens: Tokens) -> Expected:
        return Expected(tokens.rewards, tokens.rewards.abs(), "row")


class AsymREAdvantage(Reference):
    """r − (the group's mean + shift)"""

    paper = "arXiv 2506.20520"
    family = "groups"
    signed = ("shift",)

    shift: float
    singleton: Literal["shifted", "reward"] = "shifted"

    def __call__(self, tokens: Tokens) -> Expected:
        groups, rewards = Groups(tokens.group), tokens.rewards
        value = groups.centred(rewards) - self.shift
        if self.singleton == "reward":
            value = torch.where(groups.size == 1, rewards, value)
        return Expected(value, 2 * groups.max(rewards.abs()) + abs(self.shift), "row")


class SoftBaselineAdvantage(Reference):
    """r − τ · log mean exp(r / τ), within each group"""

    paper = "arXiv 2505.17826"
    family = "groups"

    tau: float
    singleton: Singleton = "zero"

    def __call__(self, tokens: Tokens) -> Expected:
        groups, rewards = Groups(tokens.group), tokens.rewards
        below_best = rewards - groups.max(rewards)
        mean_exp = groups.sum((below_best / self.tau).exp()) / groups.size
        value = below_best - self.tau * mean_exp.log()
        if self.singleton == "reward":
            value = torch.where(groups.size == 1, rewards, value)
        return Expected(value, 2 * groups.max(rewards.abs()) + self.tau, "row")


class SkippingFlatGroups(Reference):
    """The inner advantage, and 0 in groups whose sample std is at most the threshold"""

    family = "groups"

    inner: Reference
    threshold: float

    def __call__(self, tokens: Tokens) -> Expected:
        inner = self.inner(tokens)
        varied = Groups(tokens.group).std(tokens.rewards, "sample") > self.threshold
        return replace(inner, value=inner.value * varied)


class RankPenalised(Reference):
    """GRPO on r · (1 − β · k/G), where k of the group's G responses are less likely than this"""

    paper = "arXiv 2506.02355"
    family = "groups"
    in_words = {
        ("penalty_reaches", "only_mean_and_std"): "Takes the mean and std of the penalised "
        "rewards, but standardises the unpenalised ones"
    }

    beta: float
    eps: float = 0.0
    penalty_reaches: Literal["rewards", "only_mean_and_std"] = "rewards"

    def __call__(self, tokens: Tokens) -> Expected:
        groups, rewards = Groups(tokens.group), tokens.rewards
        likelihood = tokens.sum_by_row(tokens.old_logp.detach()) / tokens.lengths
        less_likely = (likelihood < likelihood[:, None]) & (groups.index == groups.index[:, None])
        adjusted = rewards * (1 - self.beta * less_likely.sum(1) / groups.size)
        result = GRPOAdvantage(std="sample", eps=self.eps)(outcomes(adjusted, tokens.group))
        if self.penalty_reaches == "rewards":
            return result
        restored = (rewards - adjusted) / (groups.std(adjusted, "sample") + self.eps)
        return Expected(result.value + restored, result.scale * (1 + restored.abs()), "row")

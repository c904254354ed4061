"""Advantages from rewards that are rescaled, or shaped by length: one a row."""

import torch
from torch import Tensor

from rlparity.references.base import Reference
from rlparity.references.groups import Groups
from rlparity.references.tokens import Expected, Tokens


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


class RunningBaselineAdvantage(Reference):
    """r − b, then b ← decay · b + (1 − decay) · r: in row order, with one b a group from 0"""

    paper = "arXiv 2506.24119"
    family = "groups"

    decay: float

    def __call__(self, tokens: Tokens) -> Expected:
        rewards = tokens.rewards
        earlier = (tokens.group[:, None] == tokens.group).tril(-1).double()
        between = earlier.sum(1, keepdim=True) - earlier.cumsum(1)
        baseline = (earlier * (1 - self.decay) * self.decay**between) @ rewards
        return Expected(rewards - baseline, 2 * Groups(tokens.group).max(rewards.abs()), "row")


class ShapedAdvantage(Reference):
    """A shaped reward minus its group's mean. Subclasses give `shaped`."""

    family = "groups"
    independent = False

    def shaped(self, tokens: Tokens, groups: Groups) -> Tensor:
        raise NotImplementedError

    def __call__(self, tokens: Tokens) -> Expected:
        groups = Groups(tokens.group)
        shaped = self.shaped(tokens, groups)
        value = groups.centred(shaped)
        return Expected(value, 2 * groups.max(tokens.rewards.abs().maximum(shaped.abs())), "row")


class LengthRescaledAdvantage(ShapedAdvantage):
    """r / (1 + α · length / the group's mean length), minus the group's mean of that"""

    alpha: float

    def shaped(self, tokens: Tokens, groups: Groups) -> Tensor:
        relative = tokens.lengths * groups.size / groups.sum(tokens.lengths)
        return tokens.rewards / (1 + self.alpha * relative)


class LengthPenalisedAdvantage(ShapedAdvantage):
    """r − coefficient · mean reward · length / max_length, minus the group's mean of that"""

    coefficient: float
    max_length: int
    times_reward: bool = False
    """The penalty is multiplied by the row's own reward."""

    def shaped(self, tokens: Tokens, groups: Groups) -> Tensor:
        rewards = tokens.rewards
        pass_rate = groups.sum(rewards) / groups.size
        penalty = self.coefficient * pass_rate * tokens.lengths / self.max_length
        return rewards - (penalty * rewards if self.times_reward else penalty)


class CostPenalisedAdvantage(ShapedAdvantage):
    """r − mean reward · Σ weight · cost / the group's largest, minus the group's mean of that"""

    output_weight: float
    input_weight: float
    turns_weight: float

    def shaped(self, tokens: Tokens, groups: Groups) -> Tensor:
        def share(cost: Tensor) -> Tensor:
            return cost.double() / groups.max(cost).clamp(min=1)

        cost = (
            self.output_weight * share(tokens.lengths)
            + self.input_weight * share(tokens.input_tokens)
            + self.turns_weight * share(tokens.turns)
        )
        return tokens.rewards - cost * groups.sum(tokens.rewards) / groups.size

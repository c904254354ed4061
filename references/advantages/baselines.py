"""A reward minus a baseline other than its group's plain mean."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.groups import Groups, Singleton
from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens


class Reward(Reference):
    """r, with no baseline"""

    paper = "Williams 1992"
    family = "groups"

    def __call__(self, tokens: Tokens) -> Expected:
        return Expected(tokens.rewards, tokens.rewards.abs(), "row")


class BatchCentredReward(Reference):
    """r − the mean reward of the whole batch"""

    family = "groups"

    def __call__(self, tokens: Tokens) -> Expected:
        batch, rewards = Groups(torch.zeros_like(tokens.group)), tokens.rewards
        return Expected(batch.centred(rewards), 2 * batch.max(rewards.abs()), "row")


class ReMaxAdvantage(Reference):
    """r − the reward of the greedy response to the same prompt"""

    paper = "arXiv 2310.10505"
    family = "groups"

    def __call__(self, tokens: Tokens) -> Expected:
        rewards, greedy = tokens.rewards, tokens.greedy_rewards
        return Expected(rewards - greedy, rewards.abs() + greedy.abs(), "row")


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


class OPOAdvantage(Reference):
    """r − Σ length · r / Σ length, within each group"""

    paper = "arXiv 2505.23585"
    family = "groups"

    singleton: Singleton = "zero"

    def __call__(self, tokens: Tokens) -> Expected:
        groups, rewards, lengths = Groups(tokens.group), tokens.rewards, tokens.lengths
        value = rewards - groups.sum(lengths * rewards) / groups.sum(lengths).clamp(min=1)
        if self.singleton == "reward":
            value = torch.where(groups.size == 1, rewards, value)
        return Expected(value, 2 * groups.max(rewards.abs()), "row")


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


class OptimalTokenBaseline(Reference):
    """Gₜ − Σ Gₜ·Wₜ / (Σ Wₜ + eps) over the group's t-th tokens, Wₜ = Σ_{j≤t} (1 − 2pⱼ + Σπⱼ²)"""

    independent = False
    family = "groups"

    eps: float = 0.0
    alone: Singleton = "reward"
    """What a token gets where no other row of its group is as long; "reward" is its return."""

    def __call__(self, tokens: Tokens) -> Expected:
        returns = tokens.discounted_sum(tokens.token_rewards, 1.0)
        energy = _running_sum(tokens, 1 - 2 * tokens.old_logp.exp() + tokens.sum_pi_squared)
        position = _running_sum(tokens, torch.ones_like(returns))
        peers = Groups(Groups(tokens.group).index[tokens.row] * len(returns) + position.long())
        total = peers.sum(energy) + self.eps
        baseline = peers.sum(returns * energy) / total
        if self.alone == "reward":
            baseline = torch.where(peers.size == 1, 0.0, baseline)
        # Near p = 1 the energy is a difference of numbers near 1, and mostly rounding error.
        spread = 2 + 0.02 * peers.sum(position) / total.abs()
        size = peers.max(tokens.discounted_sum(tokens.token_rewards.abs(), 1.0)) + baseline.abs()
        return Expected(returns - baseline, size * spread, "token")


def _running_sum(tokens: Tokens, x: Tensor) -> Tensor:
    return tokens.row_sum(x) - tokens.discounted_sum(x, 1.0) + x

"""A reward minus a baseline other than its group's plain mean."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.groups import GroupAdvantage, Groups, Singleton
from rlparity.references.core.reference import Expression, Reference
from rlparity.references.core.tokens import Expected, Tokens, by_row, by_token


class Reward(Reference):
    """r, with no baseline"""

    paper = "Williams 1992"
    family = "groups"

    def __call__(self, tokens: Tokens) -> Expected:
        return by_row(tokens.rewards)


class BatchCentredReward(GroupAdvantage):
    """r − the mean reward of the whole batch"""

    def formula(self, tokens: Tokens) -> Expected:
        return by_row(Groups(torch.zeros_like(tokens.group)).centred(tokens.rewards))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        return replace(result, scale=2 * tokens.rewards.abs().max().expand(tokens.rows))


class ReMaxAdvantage(GroupAdvantage):
    """r − the reward of the greedy response to the same prompt"""

    paper = "arXiv 2310.10505"

    def formula(self, tokens: Tokens) -> Expected:
        return by_row(tokens.rewards - tokens.greedy_rewards)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        return replace(result, scale=tokens.rewards.abs() + tokens.greedy_rewards.abs())


class AsymREAdvantage(GroupAdvantage):
    """r − (the group's mean + shift)"""

    paper = "arXiv 2506.20520"
    signed = ("shift",)

    shift: float
    singleton: Literal["shifted", "reward"] = "shifted"

    def formula(self, tokens: Tokens) -> Expected:
        groups, rewards = Groups(tokens.group), tokens.rewards
        value = groups.centred(rewards) - self.shift
        return by_row(groups.unless_alone(value, rewards, self.singleton))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        return super().allow_for_rounding(tokens, result).widened(abs(self.shift))


class SoftBaselineAdvantage(GroupAdvantage):
    """r − τ · log mean exp(r / τ), within each group"""

    paper = "arXiv 2505.17826"

    tau: float
    singleton: Singleton = "zero"

    def formula(self, tokens: Tokens) -> Expected:
        groups, rewards = Groups(tokens.group), tokens.rewards
        below_best = rewards - groups.max(rewards)
        value = below_best - self.tau * groups.mean((below_best / self.tau).exp()).log()
        return by_row(groups.unless_alone(value, rewards, self.singleton))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        return super().allow_for_rounding(tokens, result).widened(self.tau)


class OPOAdvantage(GroupAdvantage):
    """r − Σ length · r / Σ length, within each group"""

    paper = "arXiv 2505.23585"

    singleton: Singleton = "zero"

    def formula(self, tokens: Tokens) -> Expected:
        groups, rewards, lengths = Groups(tokens.group), tokens.rewards, tokens.lengths
        value = rewards - groups.sum(lengths * rewards) / groups.sum(lengths).clamp(min=1)
        return by_row(groups.unless_alone(value, rewards, self.singleton))


class RunningBaselineAdvantage(GroupAdvantage):
    """r − b, then b ← decay · b + (1 − decay) · r: in row order, with one b a group from 0"""

    paper = "arXiv 2506.24119"

    decay: float

    def formula(self, tokens: Tokens) -> Expected:
        earlier = (tokens.group[:, None] == tokens.group).tril(-1).double()
        between = earlier.sum(1, keepdim=True) - earlier.cumsum(1)
        baseline = (earlier * (1 - self.decay) * self.decay**between) @ tokens.rewards
        return by_row(tokens.rewards - baseline)


class OptimalTokenBaseline(Expression):
    """Gₜ − Σ Gₜ·Wₜ / (Σ Wₜ + eps) over the group's t-th tokens, Wₜ = Σ_{j≤t} (1 − 2pⱼ + Σπⱼ²)"""

    independent = False
    family = "groups"

    eps: float = 0.0
    alone: Singleton = "reward"
    """What a token gets where no other row of its group is as long; "reward" is its return."""

    def formula(self, tokens: Tokens) -> Expected:
        returns, peers = tokens.discounted_sum(tokens.token_rewards, 1.0), _peers(tokens)
        energy = _energy(tokens)
        baseline = peers.sum(returns * energy) / (peers.sum(energy) + self.eps)
        return by_token(peers.unless_alone(returns - baseline, returns, self.alone))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        # Near p = 1 the energy is a difference of numbers near 1, and mostly rounding error.
        peers, rewards = _peers(tokens), tokens.token_rewards
        total = peers.sum(_energy(tokens)) + self.eps
        spread = 2 + 0.02 * peers.sum(_position(tokens)) / total.abs()
        baseline = tokens.discounted_sum(rewards, 1.0) - result.value
        size = peers.max(tokens.discounted_sum(rewards.abs(), 1.0)) + baseline.abs()
        return replace(result, scale=size * spread)


def _running_sum(tokens: Tokens, x: Tensor) -> Tensor:
    return tokens.row_sum(x) - tokens.discounted_sum(x, 1.0) + x


def _energy(tokens: Tokens) -> Tensor:
    return _running_sum(tokens, 1 - 2 * tokens.old_logp.exp() + tokens.sum_pi_squared)


def _position(tokens: Tokens) -> Tensor:
    return _running_sum(tokens, torch.ones_like(tokens.token_rewards))


def _peers(tokens: Tokens) -> Groups:
    """The tokens at one position in the rows of one group."""
    group = Groups(tokens.group).index[tokens.row]
    return Groups(group * len(group) + _position(tokens).long())

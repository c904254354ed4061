"""Advantages whose baseline is not a group's plain mean."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.base import Reference
from rlparity.references.divergence import Estimator, kl_estimate
from rlparity.references.groups import Groups, GRPOAdvantage, Singleton
from rlparity.references.tokens import TERM_FLOOR, Expected, Tokens


class ReMaxAdvantage(Reference):
    """r − the reward of the greedy response to the same prompt"""

    paper = "arXiv 2310.10505"
    family = "groups"

    def __call__(self, tokens: Tokens) -> Expected:
        rewards, greedy = tokens.rewards, tokens.greedy_rewards
        return Expected(rewards - greedy, rewards.abs() + greedy.abs(), "row")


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


class GPGAdvantage(Reference):
    """α · (r − mean), with α = all rows / the rows of groups that give a gradient"""

    paper = "arXiv 2504.02546"
    family = "groups"
    in_words = {
        ("counts", "rows_with_nonzero_reward"): "Rescales by the rows whose reward is not 0, "
        "not by the rows whose group gives a gradient"
    }

    counts: Literal["rows_of_unequal_groups", "rows_with_nonzero_reward"] = "rows_of_unequal_groups"
    singleton: Singleton = "zero"

    def __call__(self, tokens: Tokens) -> Expected:
        centred = GRPOAdvantage(std=None, singleton=self.singleton)(tokens)
        counted = Groups(tokens.group).max(centred.value.abs())
        if self.counts == "rows_with_nonzero_reward":
            counted = tokens.rewards
        return centred * (tokens.rows / max(int(counted.count_nonzero()), 1))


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


class KLPenalisedReward(Reference):
    """rₜ − β · KL estimate, with d = old_logp − ref_logp"""

    paper = "arXiv 1909.08593"

    beta: float
    estimator: Estimator = "k1"
    cap: float | None = None

    def __call__(self, tokens: Tokens) -> Expected:
        estimate = kl_estimate(tokens, tokens.old_logp - tokens.ref_logp, self.estimator)
        penalty = self.beta * tokens.clip(estimate, None, self.cap).detach()
        scale = tokens.token_rewards.abs() + penalty.abs() + self.beta * TERM_FLOOR
        return Expected(tokens.token_rewards - penalty, scale, "token")

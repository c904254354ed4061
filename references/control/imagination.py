"""An actor and a critic that learn on trajectories which a world model imagines.

Each row is one trajectory, and all are equally long.
"""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from rlparity.references.control.networks import Distance, gaussian, linear, scalar
from rlparity.references.control.value_targets import LambdaReturn
from rlparity.references.control.world_model import DREAMER, DREAMER_V3, error_of, two_hot_loss
from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


class Dream(NamedTuple):
    """One entry a step, as tokens have."""

    states: Tensor
    actions: Tensor
    returns: Tensor
    weights: Tensor


class ImaginedReturn(TokenLoss):
    """−γᵗ · the λ-return of step t, whose gradient reaches the actor through the model"""

    paper = DREAMER

    gamma: float
    lam: float
    discounted: bool = True
    may_end: bool = False
    """Whether each step is also discounted by the model's probability that it goes on."""

    def dream(self, tokens: Tokens) -> Dream:
        dynamics, rewarder, critic, ender = (
            tokens.stop_gradient(getattr(tokens, name))
            for name in ("dynamics", "reward_head", "critic", "continue_head")
        )
        visited, actions = [tokens.observation.unflatten(0, (tokens.rows, -1))[:, 0]], []
        for noise in tokens.noise.unflatten(0, (tokens.rows, -1)).unbind(1):
            actions.append(gaussian(tokens.actor, visited[-1]).sample(noise)[0])
            visited.append(linear(dynamics, visited[-1], actions[-1]).tanh())
        states = torch.stack(visited, 1)
        rewards, values = scalar(rewarder, states), scalar(critic, states)
        goes_on = scalar(ender, states).sigmoid() if self.may_end else torch.ones_like(values)
        returns = [values[:, -1]]
        for t in range(len(actions), 0, -1):
            future = values[:, t].lerp(returns[0], self.lam)
            returns.insert(0, rewards[:, t] + self.gamma * goes_on[:, t] * future)
        weights = goes_on[:, :-1].cumprod(1) * self.gamma ** torch.arange(len(actions)).double()
        return Dream(
            states[:, :-1].flatten(0, 1),
            torch.stack(actions, 1).flatten(0, 1),
            torch.stack(returns[:-1], 1).flatten(),
            tokens.stop_gradient(
                weights if self.discounted else torch.ones_like(weights)
            ).flatten(),
        )

    def terms(self, tokens: Tokens) -> Tensor:
        dream = self.dream(tokens)
        return -dream.weights * dream.returns


class NormalisedDream(ImaginedReturn):
    """−wₜ · (R / S + η·H), or with `reinforce` −wₜ · (log π(a | s) · stopgrad(R − V) / S + η·H)"""

    paper = DREAMER_V3

    entropy_weight: float
    reinforce: bool = False
    entropy: Literal["exact", "sampled"] = "exact"
    """`sampled` is −log π of the imagined action, with a gradient through the states too."""
    rate: float = 0.0
    """S is this share of the returns' range from 5% to 95%: a running mean's first step from 0."""
    least_scale: float = 1.0

    def terms(self, tokens: Tokens) -> Tensor:
        states, actions, returns, weights = self.dream(tokens)
        low, high = returns.detach().quantile(returns.new_tensor([0.05, 0.95]))
        scale: Tensor = (self.rate * (high - low)).clamp(min=self.least_scale)
        policy, gain = gaussian(tokens.actor, tokens.stop_gradient(states)), returns
        if self.reinforce:
            advantages = tokens.stop_gradient(returns - scalar(tokens.critic, states))
            gain = policy.log_prob(tokens.stop_gradient(actions)) * advantages
        if self.entropy == "exact":
            entropy = policy.entropy()
        else:
            entropy = -gaussian(tokens.actor, states).log_prob(actions)
        return -weights * (gain / scale + self.entropy_weight * entropy)


class DreamCritic(TokenLoss):
    """γᵗ · (distance(V(s), R) + slow · distance(V(s), V̄(s))), with t the step of its row"""

    paper = DREAMER

    gamma: float = 1.0
    distance: Distance = "l2"
    in_symlog: bool = False
    bins: int | None = None
    """With bins, the distance is the two-hot cross-entropy."""
    slow: float = 0.0

    def error(self, tokens: Tokens, target: Tensor) -> Tensor:
        if self.bins:
            return two_hot_loss(linear(tokens.bin_head[: self.bins], tokens.observation), target)
        value = scalar(tokens.critic, tokens.observation)
        return error_of(tokens, value, target, self.distance, self.in_symlog)

    def fitted(self, tokens: Tokens, returns: Tensor) -> Tensor:
        error = self.error(tokens, returns)
        if not self.slow:
            return error
        return error + self.slow * self.error(
            tokens, scalar(tokens.target_critic, tokens.observation)
        )

    def terms(self, tokens: Tokens) -> Tensor:
        step = torch.arange(len(tokens.row)) - torch.searchsorted(tokens.row, tokens.row)
        return self.gamma ** step.double() * self.fitted(tokens, tokens.returns)


class ReplayCritic(DreamCritic):
    """The critic's error against λ-returns of replayed steps; none on the step after an end"""

    paper = DREAMER_V3

    lam: float

    def terms(self, tokens: Tokens) -> Tensor:
        returns = LambdaReturn(gamma=self.gamma, lam=self.lam, gives="returns").formula(tokens)
        has_ended = ((tokens.terminated | tokens.truncated) & ~tokens.is_last).roll(1)
        return ~has_ended * self.fitted(tokens, returns.value)

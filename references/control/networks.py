"""The tiny networks that stand in for a model in control losses: one weight matrix each.

Weights are laid out as in `nn.Linear`. An ensemble has a leading dimension, as has its result.
"""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from rlparity.references.core.tokens import Tokens

Distance = Literal["l2", "l1", "smooth_l1"]


def linear(weight: Tensor, *inputs: Tensor) -> Tensor:
    return torch.cat(inputs, -1) @ weight.mT


def scalar(weight: Tensor, *inputs: Tensor) -> Tensor:
    """A network with one output: V(s), Q(s, a) or a discriminator's logit."""
    return linear(weight, *inputs)[..., 0]


class Gaussian(NamedTuple):
    """A policy with independent normal coordinates."""

    loc: Tensor
    scale: Tensor

    def log_prob(self, action: Tensor) -> Tensor:
        z = (action - self.loc) / self.scale
        return -(z**2 / 2 + self.scale.log() + math.log(2 * math.pi) / 2).sum(-1)

    def sample(self, noise: Tensor, squashed: bool = False) -> tuple[Tensor, Tensor]:
        """A reparameterised action, or its tanh, and the log-prob of that."""
        action = self.loc + self.scale * noise
        if not squashed:
            return action, self.log_prob(action)
        # log(1 − tanh²u), in a form that holds where tanh rounds to 1.
        log_slope = 2 * (math.log(2) - torch.logaddexp(action, -action))
        return action.tanh(), self.log_prob(action) - log_slope.sum(-1)

    def entropy(self) -> Tensor:
        return (self.scale.log() + math.log(2 * math.pi * math.e) / 2).sum(-1)

    def kl_to(self, other: "Gaussian") -> Tensor:
        spread = (self.scale**2 + (self.loc - other.loc) ** 2) / other.scale**2
        return ((other.scale / self.scale).log() + (spread - 1) / 2).sum(-1)


def gaussian(weight: Tensor, observation: Tensor) -> Gaussian:
    loc, spread = linear(weight, observation).chunk(2, -1)
    return Gaussian(loc, 0.5 + spread.sigmoid())


def deterministic(weight: Tensor, observation: Tensor) -> Tensor:
    """A policy with actions in (−1, 1)."""
    return linear(weight, observation).tanh()


def three_of(pair: Tensor) -> Tensor:
    """An ensemble, from the batch's two critics and their difference."""
    return torch.cat([pair, pair[:1] - pair[1:]])


def least(tokens: Tokens, values: Tensor) -> Tensor:
    """Of the critics' values, where its gradient matters."""
    first, second = values.topk(2, dim=0, largest=False).values
    tokens.kink(second - first, 0.0)
    return values.amin(0)


def distance(tokens: Tokens, error: Tensor, kind: Distance) -> Tensor:
    """e², |e| or Huber's loss, for errors whose last dimension is the tokens."""
    if kind == "l2":
        return error**2
    if kind == "smooth_l1":
        return torch.where(error.abs() < 1, error**2 / 2, error.abs() - 0.5)
    for each in torch.atleast_2d(error):
        tokens.kink(each, 0.0)
    return error.abs()

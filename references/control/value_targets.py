"""Advantages and value targets on rows that hold several episodes.

A terminated step has no future. A truncated step, and the last of a row, take the value of the
next state for it. No sum runs past the end of an episode.
"""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.control.on_policy import log_prob
from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens

Gives = Literal["advantages", "returns"]


def continues(tokens: Tokens) -> Tensor:
    """1 where the next step of the row belongs to the same episode, else 0."""
    return (~(tokens.terminated | tokens.truncated | tokens.is_last)).double()


def bootstrap(tokens: Tokens) -> Tensor:
    return ~tokens.terminated * tokens.next_values


def td_error(tokens: Tokens, gamma: float) -> tuple[Tensor, Tensor]:
    """δ = r + γV′ − V, and the size of its terms."""
    terms = torch.stack([tokens.reward, gamma * bootstrap(tokens), -tokens.values])
    return terms.sum(0), terms.abs().sum(0)


class EpisodicGAE(Reference):
    """Aₜ = δₜ + γλ·Aₜ₊₁ within an episode, with δₜ = rₜ + γV′ₜ − Vₜ"""

    paper = "arXiv 1506.02438"

    gamma: float
    lam: float
    gives: Gives = "advantages"

    def __call__(self, tokens: Tokens) -> Expected:
        decay = self.gamma * self.lam * continues(tokens)
        advantages, scale = (tokens.discounted_sum(x, decay) for x in td_error(tokens, self.gamma))
        value = advantages + tokens.values if self.gives == "returns" else advantages
        return Expected(value, scale, "token")


class LambdaReturn(Reference):
    """Gₜ = rₜ + γ·((1 − λ)·V′ₜ + λ·Gₜ₊₁) within an episode; the advantage is G − V"""

    paper = "Sutton and Barto 2018, chapter 12"

    gamma: float
    lam: float
    gives: Gives = "advantages"

    def __call__(self, tokens: Tokens) -> Expected:
        lam = self.lam * continues(tokens)
        step = tokens.reward + self.gamma * (1 - lam) * bootstrap(tokens)
        returns = tokens.discounted_sum(step, self.gamma * lam)
        scale = tokens.discounted_sum(td_error(tokens, self.gamma)[1], self.gamma * lam)
        value = returns if self.gives == "returns" else returns - tokens.values
        return Expected(value, scale, "token")


class VTrace(Reference):
    """vₜ − Vₜ = ρₜδₜ + γcₜ·(vₜ₊₁ − Vₜ₊₁) and Aₜ = ρₜ·(rₜ + γvₜ₊₁ − Vₜ), ρ and c capped"""

    paper = "arXiv 1802.01561"

    gamma: float
    rho_cap: float
    c_cap: float
    gives: Gives = "advantages"

    def __call__(self, tokens: Tokens) -> Expected:
        ratio = (log_prob(tokens) - tokens.old_logp).exp()
        rho, within = ratio.clamp(max=self.rho_cap), continues(tokens)
        decay = self.gamma * ratio.clamp(max=self.c_cap) * within
        delta, size = td_error(tokens, self.gamma)
        returns = tokens.values + tokens.discounted_sum(rho * delta, decay)
        scale = tokens.values.abs() + tokens.discounted_sum(rho * size, decay)
        if self.gives == "returns":
            return Expected(returns, scale, "token")
        future = within * tokens.following(returns) + (1 - within) * bootstrap(tokens)
        advantages = rho * (tokens.reward + self.gamma * future - tokens.values)
        return Expected(advantages, rho * (size + within * tokens.following(scale)), "token")

"""Advantages and returns along a row of tokens. Masked slots are skipped."""

from typing import Literal

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens


class GAE(Reference):
    """Aₜ = δₜ + γλ·Aₜ₊₁ with δₜ = rₜ + γVₜ₊₁ − Vₜ, and V = 0 after the last token"""

    paper = "arXiv 1506.02438"

    gamma: float
    lam: float
    gives: Literal["advantages", "returns"] = "advantages"

    def __call__(self, tokens: Tokens) -> Expected:
        rewards, values = tokens.token_rewards, tokens.values
        future = self.gamma * tokens.following(values)
        decay = self.gamma * self.lam
        advantages = tokens.discounted_sum(rewards + future - values, decay)
        scale = tokens.discounted_sum(rewards.abs() + future.abs() + values.abs(), decay)
        value = advantages + values if self.gives == "returns" else advantages
        return Expected(value, scale, "token")


class DiscountedReturn(Reference):
    """Gₜ = rₜ + γ·Gₜ₊₁"""

    gamma: float

    def __call__(self, tokens: Tokens) -> Expected:
        rewards = tokens.token_rewards
        scale = tokens.discounted_sum(rewards.abs(), self.gamma)
        return Expected(tokens.discounted_sum(rewards, self.gamma), scale, "token")

"""Advantages and returns along a row of tokens. Masked slots are skipped."""

from dataclasses import replace
from typing import Literal

from rlparity.references.core.reference import Expression
from rlparity.references.core.tokens import Expected, Tokens, by_token


class GAE(Expression):
    """Aₜ = δₜ + γλ·Aₜ₊₁ with δₜ = rₜ + γVₜ₊₁ − Vₜ, and V = 0 after the last token"""

    paper = "arXiv 1506.02438"

    gamma: float
    lam: float
    gives: Literal["advantages", "returns"] = "advantages"

    def formula(self, tokens: Tokens) -> Expected:
        delta = tokens.token_rewards + self.gamma * tokens.following(tokens.values) - tokens.values
        advantages = tokens.discounted_sum(delta, self.gamma * self.lam)
        return by_token(advantages + tokens.values if self.gives == "returns" else advantages)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        values = tokens.values.abs()
        size = tokens.token_rewards.abs() + self.gamma * tokens.following(values) + values
        return replace(result, scale=tokens.discounted_sum(size, self.gamma * self.lam))


class DiscountedReturn(Expression):
    """Gₜ = rₜ + γ·Gₜ₊₁"""

    gamma: float

    def formula(self, tokens: Tokens) -> Expected:
        return by_token(tokens.discounted_sum(tokens.token_rewards, self.gamma))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        return replace(result, scale=tokens.discounted_sum(tokens.token_rewards.abs(), self.gamma))

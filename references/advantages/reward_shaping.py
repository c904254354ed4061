"""Advantages of rewards that were first changed, or put together."""

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens


class OfShapedRewards(Reference):
    """The inner formula, on the token rewards that `rewards` gives and on each row's sum of them"""

    inner: Reference
    rewards: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        shaped = self.rewards(tokens).value
        # A row with no valid token has no token to carry its reward, and keeps it.
        outcome = tokens.rewards + tokens.sum_by_row(shaped - tokens.token_rewards)
        return self.inner(tokens.having(token_rewards=shaped, rewards=outcome))


class OfWeightedRewards(Reference):
    """The inner formula, on first_weight · rewards + second_weight · second_rewards"""

    inner: Reference
    first_weight: float = 1.0
    second_weight: float = 1.0

    def __call__(self, tokens: Tokens) -> Expected:
        summed = self.first_weight * tokens.rewards + self.second_weight * tokens.second_rewards
        return self.inner(tokens.having(rewards=summed))

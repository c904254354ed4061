"""Advantages of rewards that were first changed token by token."""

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

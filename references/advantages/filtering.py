"""Which rollouts are kept for training: 1 or 0, one a token."""

import torch

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens

ROUNDING = 1e-12
"""Of float64: the mean of equal rewards need not be exactly that reward."""


class ZeroAdvantageFilter(Reference):
    """1 on the tokens of a row whose advantage is not 0, and 0 on the others"""

    family = "groups"

    advantage: Reference | None
    """One a row. None for an algorithm that assigns none, all of whose rows are kept."""

    def __call__(self, tokens: Tokens) -> Expected:
        kept = torch.ones(tokens.rows, dtype=torch.bool)
        if self.advantage is not None:
            advantage = self.advantage(tokens)
            kept = advantage.value.abs() > ROUNDING * advantage.scale
        mask = kept.double()[tokens.row]
        return Expected(mask, torch.ones_like(mask), "token")


class AmongScored(Reference):
    """The inner advantage among the rows that have a reward, and 0 for the others"""

    family = "groups"

    inner: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        scored = tokens.scored
        own = {"rewards": tokens.rewards[scored], "group": tokens.group[scored]}
        zeros, count = torch.zeros_like(tokens.rewards), int(scored.sum())
        if not count:
            return Expected(zeros, zeros, "row")
        found = self.inner(Tokens(own, torch.arange(count), count))
        value, scale = (zeros.masked_scatter(scored, x) for x in (found.value, found.scale))
        return Expected(value, scale, "row")

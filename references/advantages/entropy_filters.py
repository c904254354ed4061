"""Advantages with some tokens taken out, by how their update would move the policy's entropy.

The signal is S = p · (H + log p), with p = exp(old_logp) and H the entropy at the token.
"""

import torch
from torch import Tensor

from rlparity.references.core.reference import Expression, Reference
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Tokens


def signal(tokens: Tokens) -> Tensor:
    return (tokens.old_logp.exp() * (tokens.entropy + tokens.old_logp)).detach()


class EntropyFilter(Expression):
    """The inner advantage at each token, and 0 where A < 0 and S falls short by over μ stds"""

    paper = "arXiv 2602.03392"
    independent = False
    family = "groups"

    inner: Reference
    mu: float

    def shortfall(self, tokens: Tokens) -> Tensor:
        raise NotImplementedError

    def dropped(self, tokens: Tokens, negative: Tensor) -> Tensor:
        x = self.shortfall(tokens)
        std = (x - x.mean()).square().mean().sqrt()
        return negative & tokens.exceeds(x - self.mu * std, 0.0, edge="shortfall") & (std > 0)

    def formula(self, tokens: Tokens) -> Expected:
        inner = self.inner(tokens)
        advantage = inner.value[tokens.row]
        dropped = self.dropped(tokens, advantage < 0)
        return Expected(advantage * ~dropped, inner.scale[tokens.row], "token")

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        tokens.widen_edges("shortfall", TERM_FLOOR + self.shortfall(tokens).abs())
        return result


class ClipB(EntropyFilter):
    """A, and 0 where A < 0 and S lies more than μ stds below the batch's mean"""

    def shortfall(self, tokens: Tokens) -> Tensor:
        return signal(tokens).mean() - signal(tokens)


class ClipV(EntropyFilter):
    """A, and 0 where A < 0 and S lies more than μ stds below its mean over the vocabulary"""

    most: float = 1.0
    """The largest fraction of tokens to drop, the worst first; one may always be."""

    def shortfall(self, tokens: Tokens) -> Tensor:
        return tokens.expected_signal - signal(tokens)

    def dropped(self, tokens: Tokens, negative: Tensor) -> Tensor:
        candidates = super().dropped(tokens, negative)
        order = torch.where(candidates, self.shortfall(tokens), -torch.inf).argsort(descending=True)
        return candidates & (order.argsort() < max(int(self.most * len(order)), 1))

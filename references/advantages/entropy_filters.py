"""Advantages with some tokens taken out, by how their update would move the policy's entropy.

The signal is S = p · (H + log p), with p = exp(old_logp) and H the entropy at the token.
"""

import torch
from torch import Tensor

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Tokens


class EntropyFilter(Reference):
    """The inner advantage at each token, and 0 at those that `dropped` names"""

    paper = "arXiv 2602.03392"
    independent = False
    family = "groups"

    inner: Reference
    mu: float

    def dropped(self, tokens: Tokens, signal: Tensor, negative: Tensor) -> Tensor:
        raise NotImplementedError

    def beyond(self, tokens: Tokens, x: Tensor) -> Tensor:
        """x > μ · std(x)"""
        std = (x - x.mean()).square().mean().sqrt()
        excess = (x - self.mu * std) / (TERM_FLOOR + x.abs())
        return tokens.exceeds(excess, 0.0) & (std > 0)

    def __call__(self, tokens: Tokens) -> Expected:
        inner = self.inner(tokens)
        advantage = inner.value[tokens.row]
        signal = (tokens.old_logp.exp() * (tokens.entropy + tokens.old_logp)).detach()
        dropped = self.dropped(tokens, signal, advantage < 0)
        return Expected(advantage * ~dropped, inner.scale[tokens.row], "token")


class ClipB(EntropyFilter):
    """A, and 0 where A < 0 and S lies more than μ stds below the batch's mean"""

    def dropped(self, tokens: Tokens, signal: Tensor, negative: Tensor) -> Tensor:
        return negative & self.beyond(tokens, signal.mean() - signal)


class ClipV(EntropyFilter):
    """A, and 0 where A < 0 and S lies more than μ stds below its mean over the vocabulary"""

    most: float = 1.0
    """The largest fraction of tokens to drop, the worst first; one may always be."""

    def dropped(self, tokens: Tokens, signal: Tensor, negative: Tensor) -> Tensor:
        shortfall = tokens.expected_signal - signal
        candidates = negative & self.beyond(tokens, shortfall)
        order = torch.where(candidates, shortfall, -torch.inf).argsort(descending=True)
        return candidates & (order.argsort() < max(int(self.most * len(signal)), 1))

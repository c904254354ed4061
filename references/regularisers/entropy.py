"""The policy's entropy."""

from torch import Tensor

from rlparity.references.core.reference import Reference, TokenLoss
from rlparity.references.core.tokens import Expected, Tokens, as_mask


class Entropy(TokenLoss):
    """The aggregate of the policy's entropy at each token, as the model gives it"""

    def terms(self, tokens: Tokens) -> Tensor:
        return tokens.entropy


class SoftmaxEntropy(TokenLoss):
    """−Σ p · log p over the vocabulary, with p = softmax(logits / temperature)"""

    family = "logits"

    temperature: float = 1.0

    def terms(self, tokens: Tokens) -> Tensor:
        logp = (tokens.logits / self.temperature).log_softmax(-1)
        return -(logp.exp() * logp).sum(-1)


class HighEntropyTokens(Reference):
    """1 for the given fraction of the batch's tokens with the highest entropy, and otherwise 0"""

    paper = "arXiv 2506.01939"

    fraction: float

    def __call__(self, tokens: Tokens) -> Expected:
        entropy = tokens.entropy.detach()
        threshold = entropy.quantile(1 - self.fraction) if len(entropy) else 0.0
        return as_mask(~tokens.exceeds(threshold - entropy, 0.0))

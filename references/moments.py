"""The small pieces that losses are built from: masked statistics, and functions of logits."""

from torch import Tensor

from rlparity.references.base import Reference, TokenLoss
from rlparity.references.tokens import Expected, Tokens


class LogProb(TokenLoss):
    """The aggregate of logp"""

    def terms(self, tokens: Tokens) -> Tensor:
        return tokens.logp


class RowStandardised(Reference):
    """(V − mean) / √max(population variance, eps), within each row"""

    eps: float

    def __call__(self, tokens: Tokens) -> Expected:
        centred = tokens.values - tokens.row_mean(tokens.values)
        std = tokens.row_mean(centred**2).clamp(min=self.eps).sqrt()
        value, size = centred / std, tokens.row_mean(tokens.values.abs())
        return Expected(value, (1 + size / std) * (1 + value.abs()), "token")


class TokenLogSoftmax(TokenLoss):
    """log softmax(logits / temperature) at the sampled token"""

    family = "logits"

    temperature: float = 1.0

    def terms(self, tokens: Tokens) -> Tensor:
        logp = (tokens.logits / self.temperature).log_softmax(-1)
        return logp.gather(-1, tokens.token_ids[:, None])[:, 0]


class SoftmaxEntropy(TokenLoss):
    """−Σ p · log p over the vocabulary, with p = softmax(logits)"""

    family = "logits"

    def terms(self, tokens: Tokens) -> Tensor:
        logp = tokens.logits.log_softmax(-1)
        return -(logp.exp() * logp).sum(-1)

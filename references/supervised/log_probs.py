"""The log-probs of sampled tokens, which other losses are built from."""

from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


class LogProb(TokenLoss):
    """The aggregate of logp"""

    def terms(self, tokens: Tokens) -> Tensor:
        return tokens.logp


class TokenLogSoftmax(TokenLoss):
    """log softmax(logits / temperature) at the sampled token"""

    family = "logits"

    temperature: float = 1.0

    def terms(self, tokens: Tokens) -> Tensor:
        logp = (tokens.logits / self.temperature).log_softmax(-1)
        return logp.gather(-1, tokens.token_ids[:, None])[:, 0]

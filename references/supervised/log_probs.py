"""The log-probs of sampled tokens, which other losses are built from."""

import torch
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


class CrossEntropy(TokenLoss):
    """−(1 − s) · logp of the token − s · mean of every word's logp + z · logsumexp(logits)²

    `softcap` first makes the logits c · tanh(logits / c), and `by_probability` weighs each term by
    its token's probability, with no gradient. Word v's log-prob counts 1 + `class_slope` · v times,
    and a mean of them is over the tokens' own weights, as in torch.
    """

    family = "logits"

    smoothing: float = 0.0
    z_loss: float = 0.0
    softcap: float | None = None
    by_probability: bool = False
    class_slope: float = 0.0

    def terms(self, tokens: Tokens) -> Tensor:
        cap = self.softcap
        logits = cap * (tokens.logits / cap).tanh() if cap else tokens.logits
        every = logits.log_softmax(-1)
        own = every.gather(-1, tokens.token_ids[:, None])[:, 0]
        weights = 1 + self.class_slope * torch.arange(every.shape[-1], dtype=every.dtype)
        of_the_token = weights[tokens.token_ids]
        likelihood = (of_the_token * own).lerp((weights * every).mean(-1), self.smoothing)
        if self.aggregation == "token_mean":
            likelihood = likelihood / of_the_token.mean()
        terms = self.z_loss * logits.logsumexp(-1) ** 2 - likelihood
        return terms * tokens.stop_gradient(own.exp()) if self.by_probability else terms

"""PPO and its variants, with one importance ratio a token: r = exp(logp − old_logp)."""

import math

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Expected, Tokens


def importance_ratio(tokens: Tokens) -> Tensor:
    return (tokens.logp - tokens.old_logp).exp()


def clipped_ratio(tokens: Tokens, low: float | None, high: float | None) -> Tensor:
    """clip(r, 1 − low, 1 + high). None is no bound."""
    floor, cap = None if low is None else 1 - low, None if high is None else 1 + high
    return tokens.clip(importance_ratio(tokens), floor, cap)


def clipped_surrogate(
    tokens: Tokens, ratio: Tensor, advantage: Tensor, low: float | None, high: float | None
) -> Tensor:
    """min(r·A, clip(r, 1 − low, 1 + high)·A), by cases so that no tie splits the gradient."""
    capped = tokens.clip(ratio, None, None if high is None else 1 + high)
    floored = tokens.clip(ratio, None if low is None else 1 - low, None)
    return advantage * torch.where(advantage > 0, capped, floored)


class PPO(TokenLoss):
    """−min(r·A, clip(r, 1 − low, 1 + high)·A), and where A < 0 at most −dual_clip·A"""

    paper = "arXiv 1707.06347; dual clip, arXiv 1912.09729"

    clip_low: float | None
    clip_high: float | None
    dual_clip: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        ratio, advantage = importance_ratio(tokens), tokens.advantages
        ratio = torch.where(advantage < 0, tokens.clip(ratio, None, self.dual_clip), ratio)
        return -clipped_surrogate(tokens, ratio, advantage, self.clip_low, self.clip_high)


class PPOOnLogits(PPO):
    """PPO, with logp the log-softmax of the logits at the sampled token"""

    family = "logits"

    def terms(self, tokens: Tokens) -> Tensor:
        logp = tokens.logits.log_softmax(-1).gather(-1, tokens.token_ids[:, None].long())[:, 0]
        fields = {"logp": logp, "old_logp": tokens.old_logp, "advantages": tokens.advantages}
        sampled = Tokens(fields, tokens.row, tokens.rows)
        sampled.edges = tokens.edges
        return super().terms(sampled)


class SequenceMaskedPPO(PPO):
    """PPO, without the tokens with A < 0 in rows whose mean of old_logp − logp exceeds δ"""

    paper = "arXiv 2512.02556"

    delta: float

    def terms(self, tokens: Tokens) -> Tensor:
        diverged = tokens.exceeds(tokens.row_mean(tokens.old_logp - tokens.logp), self.delta)
        return torch.where(diverged & (tokens.advantages < 0), 0.0, super().terms(tokens))


class KLMaskedPPO(PPO):
    """PPO over the tokens with (log r)²/2 ≤ threshold; the others count as padding"""

    threshold: float

    def share(self, tokens: Tokens) -> Tensor:
        """Each token's weight among the kept tokens, over its weight among all."""
        kept = ~tokens.exceeds((tokens.logp - tokens.old_logp) ** 2 / 2, self.threshold)
        weights = tokens.weights(self.aggregation, self.empty_rows)
        among_kept = Tokens({}, tokens.row[kept], tokens.rows)
        share = among_kept.weights(self.aggregation, self.empty_rows) / weights[kept]
        return weights.new_zeros(len(kept)).masked_scatter(kept, share)

    def terms(self, tokens: Tokens) -> Tensor:
        share = self.share(tokens)
        return super().terms(tokens).masked_fill(share == 0, 0.0) * share

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        # A kept token weighs more than the aggregation says, and so does its rounding error.
        return result.widened(spread=self.share(tokens.aside()).clamp(min=1))


class ClippedRatio(TokenLoss):
    """−clip(r, 1 − low, 1 + high) · A"""

    independent = False

    clip_low: float
    clip_high: float

    def terms(self, tokens: Tokens) -> Tensor:
        return -clipped_ratio(tokens, self.clip_low, self.clip_high) * tokens.advantages


class SPPO(TokenLoss):
    """−A · log clip(r, 1/(1 + ε), 1 + ε)"""

    paper = "arXiv 2108.05828"

    epsilon: float

    def terms(self, tokens: Tokens) -> Tensor:
        bound = math.log1p(self.epsilon)
        return -tokens.advantages * tokens.clip(tokens.logp - tokens.old_logp, -bound, bound)

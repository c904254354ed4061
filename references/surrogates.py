"""Variants of the clipped surrogate: other clips, other token masks, other inputs."""

from dataclasses import replace

from torch import Tensor

from rlparity.references.base import TokenLoss
from rlparity.references.policy import PPO, importance_ratio
from rlparity.references.tokens import Expected, Tokens


class ClippedRatio(TokenLoss):
    """−clip(r, 1 − low, 1 + high) · A"""

    independent = False

    clip_low: float
    clip_high: float

    def terms(self, tokens: Tokens) -> Tensor:
        ratio = tokens.clip(importance_ratio(tokens), 1 - self.clip_low, 1 + self.clip_high)
        return -ratio * tokens.advantages


class KLMaskedPPO(PPO):
    """PPO over the tokens with (log r)²/2 ≤ threshold; the others count as padding"""

    threshold: float

    def __call__(self, tokens: Tokens) -> Expected:
        kept = ~tokens.exceeds((tokens.logp - tokens.old_logp) ** 2 / 2, self.threshold)
        among_kept = Tokens({}, tokens.row[kept], tokens.rows)
        weights = tokens.weights(self.aggregation, self.empty_rows)
        share = among_kept.weights(self.aggregation, self.empty_rows) / weights[kept]
        share = weights.new_zeros(len(kept)).masked_scatter(kept, share)
        terms = self.terms(tokens).masked_fill(~kept, 0.0) * share
        total = tokens.aggregate(terms, self.aggregation, self.empty_rows)
        return replace(total, weights=weights * share.clamp(min=1))


class PPOOnLogits(PPO):
    """PPO, with logp the log-softmax of the logits at the sampled token"""

    family = "logits"

    def terms(self, tokens: Tokens) -> Tensor:
        logp = tokens.logits.log_softmax(-1).gather(-1, tokens.token_ids[:, None].long())[:, 0]
        fields = {"logp": logp, "old_logp": tokens.old_logp, "advantages": tokens.advantages}
        sampled = Tokens(fields, tokens.row, tokens.rows)
        sampled.edges = tokens.edges
        return super().terms(sampled)

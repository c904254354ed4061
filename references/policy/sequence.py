"""Policy losses with one importance ratio a row: s = exp(mean(logp − old_logp))."""

import torch
from torch import Tensor

from rlparity.references.core.reference import Reference, TokenLoss
from rlparity.references.core.tokens import Aggregation, Expected, Tokens
from rlparity.references.policy.ppo import clipped_surrogate


class GSPO(TokenLoss):
    """−min(s·A, clip(s, 1 − low, 1 + high)·A), with s the row's geometric mean ratio"""

    paper = "arXiv 2507.18071"
    row_advantages = True

    clip_low: float | None
    clip_high: float | None
    aggregation: Aggregation = "seq_mean_token_mean"

    def terms(self, tokens: Tokens) -> Tensor:
        ratio = tokens.row_mean(tokens.logp - tokens.old_logp).exp()
        return -clipped_surrogate(tokens, ratio, tokens.advantages, self.clip_low, self.clip_high)


class GSPOToken(TokenLoss):
    """GSPO with sₜ = stopgrad(s) · pₜ / stopgrad(pₜ), so that A may vary along a row"""

    paper = "arXiv 2507.18071"

    clip_low: float | None
    clip_high: float | None
    aggregation: Aggregation = "seq_mean_token_mean"

    def log_ratio(self, tokens: Tokens) -> Tensor:
        of_row = tokens.stop_gradient(tokens.row_mean(tokens.logp - tokens.old_logp))
        return of_row + tokens.logp - tokens.logp.detach()

    def terms(self, tokens: Tokens) -> Tensor:
        ratio = self.log_ratio(tokens).exp()
        return -clipped_surrogate(tokens, ratio, tokens.advantages, self.clip_low, self.clip_high)


class CappedGSPOToken(GSPOToken):
    """GSPO-token with log s at most log_cap; a row beyond the cap has no gradient"""

    log_cap: float

    def log_ratio(self, tokens: Tokens) -> Tensor:
        return tokens.clip(super().log_ratio(tokens), None, self.log_cap)


class GMPO(TokenLoss):
    """−A · exp(mean of log-ratios), each clipped to [−low, high] on the side that A favours"""

    paper = "arXiv 2507.20673"
    row_advantages = True

    clip_low: float
    clip_high: float
    aggregation: Aggregation = "seq_mean_token_mean"

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio, advantage = tokens.logp - tokens.old_logp, tokens.advantages
        capped = tokens.clip(log_ratio, None, self.clip_high)
        floored = tokens.clip(log_ratio, -self.clip_low, None)
        return -advantage * tokens.row_mean(torch.where(advantage > 0, capped, floored)).exp()


class SequenceRatio(Reference):
    """The inner loss, with each token's ratio replaced by its row's geometric mean ratio"""

    paper = "arXiv 2507.18071"
    row_advantages = True

    inner: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        log_ratio = tokens.row_mean(tokens.logp - tokens.old_logp)
        return self.inner(tokens.having(old_logp=tokens.logp - log_ratio))

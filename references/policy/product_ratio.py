"""Policy losses in w = exp(Σ (logp − old_logp)), the product of a row's ratios."""

from dataclasses import replace

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import TERM_FLOOR, Aggregation, Expected, Tokens


class ProductRatioLoss(TokenLoss):
    """A loss in w = exp(Σ (logp − old_logp)), the ratio of a whole row"""

    row_advantages = True

    def __call__(self, tokens: Tokens) -> Expected:
        loss = super().__call__(tokens)
        assert loss.weights is not None
        # The rounding error of a sum of log-probs is a relative error of w, and of its gradient.
        noise = 0.01 * tokens.row_sum((tokens.logp + tokens.old_logp).detach().abs())
        moved = noise * self.sensitivity(tokens)
        weights = loss.weights + self.gradient_weights(tokens) * moved / TERM_FLOOR
        return replace(loss, scale=loss.scale + (loss.weights * moved).sum(), weights=weights)

    def gradient_weights(self, tokens: Tokens) -> Tensor:
        return tokens.weights(self.aggregation, self.empty_rows)

    def sensitivity(self, tokens: Tokens) -> Tensor:
        """How far each token's term and gradient move with log w."""
        raise NotImplementedError


def log_row_ratio(tokens: Tokens) -> Tensor:
    return tokens.row_sum(tokens.logp - tokens.old_logp)


class SequencePPO(ProductRatioLoss):
    """−min(w·A, clip(w, 1 − low, 1 + high)·A), with w the product of the row's ratios"""

    paper = "arXiv 2402.14740, which takes the whole response as one action; arXiv 1707.06347"

    clip_low: float
    clip_high: float
    aggregation: Aggregation = "seq_mean_token_mean"

    def log_clipped_ratio(self, tokens: Tokens) -> Tensor:
        log_w, advantage = log_row_ratio(tokens), tokens.advantages
        low, high = log_w.new_tensor([max(1 - self.clip_low, 0), 1 + self.clip_high]).log()
        size = 1 + 0.1 * tokens.row_sum((tokens.logp + tokens.old_logp).detach().abs())
        for edge in (low, high):
            tokens.kink((log_w - edge) / size, 0.0)
        # Clipped before the exponential, so that a clipped row cannot overflow.
        return torch.where(advantage >= 0, log_w.clamp(max=high), log_w.clamp(min=low))

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.advantages * self.log_clipped_ratio(tokens).exp()

    def sensitivity(self, tokens: Tokens) -> Tensor:
        return self.terms(tokens).detach().abs()

    def gradient_weights(self, tokens: Tokens) -> Tensor:
        # Every token moves the whole row's term.
        return tokens.row_sum(super().gradient_weights(tokens))


class VESPO(ProductRatioLoss):
    """−stopgrad(wᵏ · exp(λ(1 − w))) · A · logp, with k and λ chosen by the sign of A"""

    paper = "arXiv 2602.10693"
    independent = False

    k_positive: float
    lambda_positive: float
    k_negative: float
    lambda_negative: float
    least_ratio: float = 0.0
    """A floor under w."""

    def weight(self, tokens: Tokens) -> Tensor:
        log_w = log_row_ratio(tokens).clamp(max=50)  # The weight is 0 long before.
        log_w = log_w.clamp(min=log_w.new_tensor(self.least_ratio).log())
        positive = self.k_positive * log_w - self.lambda_positive * log_w.expm1()
        negative = self.k_negative * log_w - self.lambda_negative * log_w.expm1()
        return torch.where(tokens.advantages >= 0, positive, negative).exp()

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.stop_gradient(self.weight(tokens)) * tokens.advantages * tokens.logp

    def sensitivity(self, tokens: Tokens) -> Tensor:
        return (self.weight(tokens) * tokens.advantages * (1 - tokens.logp)).detach().abs()

"""Policy losses in w = exp(Σ (logp − old_logp)), the product of a row's ratios."""

from dataclasses import replace

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import TERM_FLOOR, Aggregation, Expected, Tokens


def log_row_ratio(tokens: Tokens) -> Tensor:
    return tokens.row_sum(tokens.logp - tokens.old_logp)


def _log_prob_size(tokens: Tokens) -> Tensor:
    """The rounding error of a sum of log-probs is relative to this. It is a relative error of w."""
    return tokens.row_sum((tokens.logp + tokens.old_logp).detach().abs())


def _with_noise(result: Expected, moved: Tensor, gradient_weights: Tensor) -> Expected:
    """`moved` is how far that error moves each token's term and gradient."""
    assert result.weights is not None
    weights = result.weights + gradient_weights * moved / TERM_FLOOR
    return replace(result, scale=result.scale + (result.weights * moved).sum(), weights=weights)


class SequencePPO(TokenLoss):
    """−min(w·A, clip(w, 1 − low, 1 + high)·A), with w the product of the row's ratios"""

    paper = "arXiv 2402.14740, which takes the whole response as one action; arXiv 1707.06347"
    row_advantages = True

    clip_low: float
    clip_high: float
    aggregation: Aggregation = "seq_mean_token_mean"

    def terms(self, tokens: Tokens) -> Tensor:
        log_w, advantage = log_row_ratio(tokens), tokens.advantages
        low, high = log_w.new_tensor([max(1 - self.clip_low, 0), 1 + self.clip_high]).log()
        for bound in (low, high):
            tokens.kink(log_w - bound, 0.0, edge="clip")
        # Clipped before the exponential, so that a clipped row cannot overflow.
        clipped = torch.where(advantage >= 0, log_w.clamp(max=high), log_w.clamp(min=low))
        return -advantage * clipped.exp()

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        moved = 0.01 * _log_prob_size(tokens) * self.terms(tokens).detach().abs()
        tokens.widen_edges("clip", 1 + 0.1 * _log_prob_size(tokens))
        # Every token moves the whole row's term.
        weights = tokens.row_sum(tokens.weights(self.aggregation, self.empty_rows))
        return _with_noise(result, moved, weights)


class VESPO(TokenLoss):
    """−stopgrad(wᵏ · exp(λ(1 − w))) · A · logp, with k and λ chosen by the sign of A"""

    paper = "arXiv 2602.10693"
    independent = False
    row_advantages = True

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

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        slope = (self.weight(tokens) * tokens.advantages * (1 - tokens.logp)).detach().abs()
        weights = tokens.weights(self.aggregation, self.empty_rows)
        return _with_noise(result, 0.01 * _log_prob_size(tokens) * slope, weights)

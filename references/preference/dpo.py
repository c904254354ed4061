"""Losses on pairs: row 2k is the chosen response and row 2k + 1 the rejected one.

c and r are log(π/π_ref) of the chosen and the rejected response, and h = c − r is their margin.
"""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from rlparity.references.core.reference import Expression
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Tokens, over_rows


def row_log_ratios(tokens: Tokens, weights: Tensor) -> Tensor:
    return tokens.sum_by_row(weights * (tokens.logp - tokens.ref_logp))


def row_noise(tokens: Tokens, weights: Tensor) -> Tensor:
    """A row's log-ratio is a difference of sums of log-probs, and carries their rounding error."""
    return 0.01 * tokens.sum_by_row(weights * (tokens.logp + tokens.ref_logp).detach().abs())


class PairLoss(Expression):
    """The mean over pairs of a function of c and r. Subclasses give `loss`."""

    family = "pairs"

    beta: float

    def token_weights(self, tokens: Tokens) -> Tensor:
        return tokens.weights("per_row_sum")

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        raise NotImplementedError

    def formula(self, tokens: Tokens) -> Expected:
        weights = self.token_weights(tokens)
        log_ratio = row_log_ratios(tokens, weights)
        return over_rows(self.loss(log_ratio[0::2], log_ratio[1::2], tokens), weights, "mean")

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        weights, pairs = self.token_weights(tokens), tokens.rows // 2
        with torch.enable_grad():
            at = row_log_ratios(tokens, weights).detach().requires_grad_()
            total = self.loss(at[0::2], at[1::2], tokens.aside()).sum()
        slope, noise = torch.autograd.grad(total, at)[0].abs(), row_noise(tokens, weights)
        spread = (1 + slope) * (1 + (noise[0::2] + noise[1::2]).repeat_interleave(2) / TERM_FLOOR)
        result = replace(result, weights=tokens.weights("token_sum") / pairs)
        return result.widened((slope * noise).sum() / pairs, spread[tokens.row])


class MarginLoss(PairLoss):
    """The mean over pairs of a function of h. Subclasses give `pair_loss`."""

    over_tokens: Literal["sum", "mean"] = "sum"

    def token_weights(self, tokens: Tokens) -> Tensor:
        return tokens.weights_in_a_row(self.over_tokens)

    def pair_loss(self, margin: Tensor) -> Tensor:
        raise NotImplementedError

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        return self.pair_loss(c - r)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        weights = self.token_weights(tokens)
        log_ratio, noise = row_log_ratios(tokens, weights).detach(), row_noise(tokens, weights)
        margin, noise = log_ratio[0::2] - log_ratio[1::2], noise[0::2] + noise[1::2]
        moved = (self.pair_loss(margin + noise) - self.pair_loss(margin - noise)).abs()
        return result.widened(moved.mean(), 1 + noise[tokens.row // 2] / TERM_FLOOR)


class DPO(MarginLoss):
    """−(1 − ε) · log σ(βh) − ε · log σ(−βh), with h the margin of log(π/π_ref) within a pair"""

    paper = "arXiv 2305.18290"

    label_smoothing: float = 0.0

    def pair_loss(self, margin: Tensor) -> Tensor:
        logit, flipped = self.beta * margin, self.label_smoothing
        return -(1 - flipped) * logsigmoid(logit) - flipped * logsigmoid(-logit)


class IPO(MarginLoss):
    """(h − 1/(2β))², with h the margin of log(π/π_ref) within a pair"""

    paper = "arXiv 2310.12036"

    def pair_loss(self, margin: Tensor) -> Tensor:
        return (margin - 1 / (2 * self.beta)) ** 2


class FDPO(PairLoss):
    """−log σ(β · (f′(eᶜ) − f′(eʳ))) for an f-divergence"""

    paper = "arXiv 2309.16240; the weight of the tail, arXiv 2409.06411"

    divergence: Literal["reverse_kl", "forward_kl", "jensen_shannon", "alpha"] = "reverse_kl"
    alpha: float = 0.5
    """For the α-divergence, f′(u) = (1 − u^−α) / α."""
    tail_weight: float = 1.0
    """The weight of the tokens past the length of the pair's shorter response."""

    def token_weights(self, tokens: Tokens) -> Tensor:
        shorter = torch.minimum(tokens.lengths[0::2], tokens.lengths[1::2])[tokens.row // 2]
        ones = tokens.weights("token_sum")
        return ones.where(tokens.position < shorter, self.tail_weight * ones)

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        return -logsigmoid(self.beta * (self.derivative(c) - self.derivative(r)))

    def derivative(self, log_u: Tensor) -> Tensor:
        """f′(u), up to a constant."""
        if self.divergence == "jensen_shannon":
            return logsigmoid(log_u)
        alpha = {"reverse_kl": 0.0, "forward_kl": 1.0, "alpha": self.alpha}[self.divergence]
        return -(-alpha * log_u).expm1() / alpha if alpha else log_u

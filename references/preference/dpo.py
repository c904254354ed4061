"""Losses on pairs: row 2k is the chosen response and row 2k + 1 the rejected one."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Tokens


class PairLoss(Reference):
    """The mean over pairs of a function of h = log(π/π_ref)(chosen) − log(π/π_ref)(rejected)"""

    family = "pairs"

    beta: float
    over_tokens: Literal["sum", "mean"] = "sum"

    def pair_loss(self, margin: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, tokens: Tokens) -> Expected:
        weights = tokens.weights("per_row_sum" if self.over_tokens == "sum" else "per_row_mean")
        log_ratio = tokens.sum_by_row(weights * (tokens.logp - tokens.ref_logp))
        margin = log_ratio[0::2] - log_ratio[1::2]
        losses = self.pair_loss(margin)
        # The margin is a difference of sums of log-probs, and carries their rounding error.
        summed = tokens.sum_by_row(weights * (tokens.logp + tokens.ref_logp).detach().abs())
        noise = 0.01 * (summed[0::2] + summed[1::2])
        moved = (self.pair_loss(margin + noise) - self.pair_loss(margin - noise)).detach().abs()
        scale = (losses.detach().abs() + TERM_FLOOR + moved).mean()
        spread = 1 + noise[tokens.row // 2] / TERM_FLOOR
        return Expected(losses.mean(), scale, "batch", weights * spread / len(losses))


class DPO(PairLoss):
    """−(1 − ε) · log σ(βh) − ε · log σ(−βh), with h the margin of log(π/π_ref) within a pair"""

    paper = "arXiv 2305.18290"

    label_smoothing: float = 0.0

    def pair_loss(self, margin: Tensor) -> Tensor:
        logit, flipped = self.beta * margin, self.label_smoothing
        return -(1 - flipped) * logsigmoid(logit) - flipped * logsigmoid(-logit)


class IPO(PairLoss):
    """(h − 1/(2β))², with h the margin of log(π/π_ref) within a pair"""

    paper = "arXiv 2310.12036"

    def pair_loss(self, margin: Tensor) -> Tensor:
        return (margin - 1 / (2 * self.beta)) ** 2


class LogRatioPairs(Reference):
    """The mean over pairs of a function of c and r. Subclasses give `pair_loss`."""

    family = "pairs"

    beta: float

    def token_weights(self, tokens: Tokens) -> Tensor:
        return tokens.weights("per_row_sum")

    def pair_loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        raise NotImplementedError

    def __call__(self, tokens: Tokens) -> Expected:
        weights = self.token_weights(tokens)
        log_ratio = tokens.sum_by_row(weights * (tokens.logp - tokens.ref_logp))
        losses = self.pair_loss(log_ratio[0::2], log_ratio[1::2], tokens)
        # A log-ratio is a difference of sums of log-probs, and carries their rounding error.
        noise = 0.01 * tokens.sum_by_row(weights * (tokens.logp + tokens.ref_logp).detach().abs())
        slope = self._slope(log_ratio, tokens)
        scale = (losses.detach().abs() + TERM_FLOOR).mean() + (slope * noise).sum() / len(losses)
        pair_noise = (noise[0::2] + noise[1::2]).repeat_interleave(2)
        spread = (1 + slope) * (1 + pair_noise / TERM_FLOOR) / len(losses)
        return Expected(
            losses.mean(), scale, "batch", tokens.weights("token_sum") * spread[tokens.row]
        )

    def _slope(self, log_ratio: Tensor, tokens: Tokens) -> Tensor:
        with torch.enable_grad():
            at, recorded = log_ratio.detach().requires_grad_(), len(tokens.edges)
            total = self.pair_loss(at[0::2], at[1::2], tokens).sum()
        del tokens.edges[recorded:]
        return torch.autograd.grad(total, at)[0].abs()


class FDPO(LogRatioPairs):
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
        position = tokens.lengths[tokens.row] - tokens.discounted_sum(ones, 1.0)
        return torch.where(position < shorter, ones, self.tail_weight)

    def pair_loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        return -logsigmoid(self.beta * (self.derivative(c) - self.derivative(r)))

    def derivative(self, log_u: Tensor) -> Tensor:
        """f′(u), up to a constant."""
        if self.divergence == "jensen_shannon":
            return logsigmoid(log_u)
        alpha = {"reverse_kl": 0.0, "forward_kl": 1.0, "alpha": self.alpha}[self.divergence]
        return -(-alpha * log_u).expm1() / alpha if alpha else log_u

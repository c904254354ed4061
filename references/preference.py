"""Losses on pairs: row 2k is the chosen response and row 2k + 1 the rejected one."""

from typing import Literal

from torch import Tensor
from torch.nn.functional import logsigmoid

from rlparity.references.base import Reference
from rlparity.references.tokens import TERM_FLOOR, Expected, Tokens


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

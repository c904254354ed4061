"""Losses for fitting a model to demonstrations, to a teacher, or to ranked pairs."""

from typing import Literal

from torch import Tensor
from torch.nn.functional import logsigmoid

from rlparity.references.base import Reference, TokenLoss
from rlparity.references.divergence import kl_estimate
from rlparity.references.tokens import TERM_FLOOR, Expected, Tokens

Reduction = Literal["mean", "sum", "none"]


def over_rows(losses: Tensor, noise: Tensor, weights: Tensor, reduction: Reduction) -> Expected:
    """Reduces one loss a row. `noise` is each row's rounding scale, `weights` each token's."""
    scale = losses.detach().abs() + TERM_FLOOR + noise
    if reduction == "none":
        return Expected(losses, scale, "row", weights)
    total = Expected(losses.sum(), scale.sum(), "batch", weights)
    return total * (1 / len(losses)) if reduction == "mean" else total


class ForwardKL(TokenLoss):
    """exp(d) − d − 1 with d = logp − ref_logp: k3 of KL(ref ‖ policy), on the ref's samples"""

    paper = "Schulman 2020, Approximating KL Divergence"

    def terms(self, tokens: Tokens) -> Tensor:
        return kl_estimate(tokens, tokens.ref_logp - tokens.logp, "k3")


class MinorSFT(Reference):
    """−log σ(β · log(π/π_ref)), one a row: DPO with no rejected response"""

    independent = False

    beta: float
    over_tokens: Literal["sum", "mean"] = "sum"
    reduction: Reduction = "mean"

    def __call__(self, tokens: Tokens) -> Expected:
        weights = tokens.weights("per_row_sum" if self.over_tokens == "sum" else "per_row_mean")
        log_ratio = tokens.sum_by_row(weights * (tokens.logp - tokens.ref_logp))
        # The log-ratio is a difference of sums of log-probs, and carries their rounding error.
        summed = tokens.sum_by_row(weights * (tokens.logp + tokens.ref_logp).detach().abs())
        noise = 0.01 * self.beta * summed
        spread = 1 + noise[tokens.row] / TERM_FLOOR
        losses = -logsigmoid(self.beta * log_ratio)
        return over_rows(losses, noise, self.beta * weights * spread, self.reduction)


class ScorePairs(Reference):
    """A loss for each pair of scores: row 2k is chosen, and a row's score is its slots' sum.

    Unreduced, both rows of a pair carry the pair's loss.
    """

    family = "pairs"

    reduction: Reduction = "mean"

    def pair_loss(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, tokens: Tokens) -> Expected:
        scores = tokens.sum_by_row(tokens.scores)
        losses = self.pair_loss(scores[0::2], scores[1::2])
        if self.reduction == "none":
            losses = losses.repeat_interleave(2)
        weights = tokens.weights("token_sum")
        return over_rows(losses, losses.new_zeros(()), weights, self.reduction)


class BradleyTerry(ScorePairs):
    """−log σ(chosen score − rejected score)"""

    paper = "Bradley and Terry 1952; arXiv 2009.01325"

    def pair_loss(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        return -logsigmoid(chosen - rejected)


class SquaredScores(ScorePairs):
    """chosen score² + rejected score²"""

    independent = False

    def pair_loss(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        return chosen**2 + rejected**2

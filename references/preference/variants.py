"""DPO's relatives. c and r are log(π/π_ref) of a pair's chosen and rejected response; h = c − r."""

import math
from typing import Literal

from torch import Tensor, sigmoid
from torch.nn.functional import logsigmoid

from rlparity.references.core.tokens import Tokens
from rlparity.references.preference.dpo import DPO, PairLoss


class HingeDPO(PairLoss):
    """max(0, 1 − βh)"""

    paper = "arXiv 2309.06657"

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        logit = self.beta * (c - r)
        tokens.kink(logit[tokens.row // 2], 1.0)
        return (1 - logit).relu()


class RobustDPO(PairLoss):
    """(−(1 − ε) · log σ(βh) + ε · log σ(−βh)) / (1 − 2ε), with ε the rate of flipped labels"""

    paper = "arXiv 2403.00409"

    flip_rate: float

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        logit, flips = self.beta * (c - r), self.flip_rate
        return (flips * logsigmoid(-logit) - (1 - flips) * logsigmoid(logit)) / (1 - 2 * flips)


class UDPO(PairLoss):
    """−(1 + √a)/(1 − √a) · log(σ(βh) + a · σ(−βh)), with a = ε / (1 − ε)"""

    paper = "arXiv 2607.03248"
    independent = False

    flip_rate: float

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        logit, a = self.beta * (c - r), self.flip_rate / (1 - self.flip_rate)
        likelihood = (a + (1 - a) * sigmoid(logit)).log() if a else logsigmoid(logit)
        return -(1 + math.sqrt(a)) / (1 - math.sqrt(a)) * likelihood


class EXO(PairLoss):
    """KL(Bernoulli(σ(βh)) ‖ Bernoulli(1 − ε))"""

    paper = "arXiv 2402.00856"

    label_smoothing: float

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        logit, eps = self.beta * (c - r), self.label_smoothing
        wins = sigmoid(logit) * (logsigmoid(logit) - math.log1p(-eps))
        return wins + sigmoid(-logit) * (logsigmoid(-logit) - math.log(eps))


class NCA(PairLoss):
    """−log σ(βc) − ½ log σ(−βc) − ½ log σ(−βr)"""

    paper = "arXiv 2402.05369"

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        c, r = self.beta * c, self.beta * r
        return -logsigmoid(c) - (logsigmoid(-c) + logsigmoid(-r)) / 2


class BinaryClassifier(PairLoss):
    """−log σ(βc) − log σ(−βr): BCO without its reward shift"""

    paper = "arXiv 2404.04656"

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        return -logsigmoid(self.beta * c) - logsigmoid(-self.beta * r)


class ShiftedClassifier(BinaryClassifier):
    """−log σ(βc − δ) − log σ(δ − βr), with δ the batch's mean reward, which has no gradient"""

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        shift = (c.mean() + r.mean()).detach() / 2
        return super().loss(c - shift, r - shift, tokens)


class SelfPlayPO(PairLoss):
    """(c − 1/(2β))² + (r + 1/(2β))²: self-play preference optimisation with hard labels"""

    paper = "arXiv 2405.00675"

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        return (c - 0.5 / self.beta) ** 2 + (r + 0.5 / self.beta) ** 2


class APO(PairLoss):
    """σ(−βc) + σ(βr) anchored at zero, or σ(βc) + σ(−βh) anchored down: the paper's, plus 1"""

    paper = "arXiv 2408.06266"

    anchor: Literal["zero", "down"]

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        c, r = self.beta * c, self.beta * r
        return sigmoid(-c) + sigmoid(r) if self.anchor == "zero" else sigmoid(c) + sigmoid(r - c)


class DiscoPOP(PairLoss):
    """−σ(−βh/τ) · log σ(βh) + σ(βh/τ) · exp(−βh)"""

    paper = "arXiv 2406.08414"

    tau: float

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        logit = self.beta * (c - r)
        exponential = (logsigmoid(logit / self.tau) - logit).exp()
        return exponential - sigmoid(-logit / self.tau) * logsigmoid(logit)


class AOT(PairLoss):
    """−log σ(β(u − v)) between the sorted u and sorted v of the batch

    Paired, u and v are the margins of the policy and of the reference; unpaired, c and r.
    """

    paper = "arXiv 2406.05882"

    paired: bool
    flip_rate: float = 0.0
    """The weight of the opposite order, as in conservative DPO."""

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        u, v = c, r
        if self.paired:
            reference = tokens.sum_by_row(tokens.ref_logp)
            v = reference[0::2] - reference[1::2]
            u = c - r + v
        gap = self.beta * (u.sort().values - v.sort().values)
        return -(1 - self.flip_rate) * logsigmoid(gap) - self.flip_rate * logsigmoid(-gap)


class WPO(DPO):
    """DPO, with each pair weighed by stopgrad(Π over its rows of exp(mean log(p / Σ p²)))"""

    paper = "arXiv 2406.11827"

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        aligned = tokens.logp - (2 * tokens.logits.log_softmax(-1)).logsumexp(-1)
        by_row = tokens.stop_gradient(tokens.sum_by_row(tokens.weights("per_row_mean") * aligned))
        return super().loss(c, r, tokens) * (by_row[0::2] + by_row[1::2]).exp()

"""Losses on pairs that need no reference model. c and r are the responses' own log-probs."""

from torch import Tensor
from torch.nn.functional import logsigmoid

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens
from rlparity.references.preference.dpo import DPO, PairLoss


def _against_nothing(tokens: Tokens) -> Tokens:
    return tokens.having(ref_logp=tokens.logp.new_zeros(tokens.logp.shape))


class WithoutReference(Reference):
    """The inner loss, with a reference model that gives every response the same probability"""

    paper = "arXiv 2401.08417"

    inner: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        return self.inner(_against_nothing(tokens))


class OfMeanLogProbs(PairLoss):
    """A function of the mean log-probs of a pair's responses."""

    def token_weights(self, tokens: Tokens) -> Tensor:
        return tokens.weights("per_row_mean")

    def __call__(self, tokens: Tokens) -> Expected:
        return super().__call__(_against_nothing(tokens))


class SimPO(OfMeanLogProbs, DPO):
    """−log σ(β · (c − r) − γ), with c and r the mean log-probs of the pair's responses"""

    paper = "arXiv 2405.14734"

    gamma: float

    def pair_loss(self, margin: Tensor) -> Tensor:
        return super().pair_loss(margin - self.gamma / self.beta)


class AlphaPO(OfMeanLogProbs):
    """SimPO's loss on the rewards (1 − e^−αc) / α, with c a response's mean log-prob"""

    paper = "arXiv 2501.03884"
    signed = ("alpha",)

    alpha: float
    gamma: float
    label_smoothing: float = 0.0

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        chosen, rejected = (-(-self.alpha * each).expm1() / self.alpha for each in (c, r))
        simple = SimPO(beta=self.beta, gamma=self.gamma, label_smoothing=self.label_smoothing)
        return simple.pair_loss(chosen - rejected)


class OddsRatio(OfMeanLogProbs):
    """−β · log σ(log odds(eᶜ) − log odds(eʳ)), with c and r the responses' mean log-probs"""

    paper = "arXiv 2403.07691"

    def loss(self, c: Tensor, r: Tensor, tokens: Tokens) -> Tensor:
        chosen, rejected = (each - (-each.expm1()).log() for each in (c, r))
        return -self.beta * logsigmoid(chosen - rejected)

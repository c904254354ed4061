"""KL penalties and entropy."""

from typing import Literal

from torch import Tensor

from rlparity.references.base import TokenLoss
from rlparity.references.tokens import Tokens

Estimator = Literal["k1", "k2", "k3", "abs"]


def kl_estimate(tokens: Tokens, d: Tensor, estimator: Estimator) -> Tensor:
    if estimator == "k1":
        return d
    if estimator == "k2":
        return d**2 / 2
    if estimator == "k3":
        return (-d).expm1() + d
    tokens.kink(d, 0.0)
    return d.abs()


class KL(TokenLoss):
    """With d = logp − ref_logp: k1 = d, k2 = d²/2, k3 = exp(−d) + d − 1, abs = |d|"""

    paper = "Schulman 2020, Approximating KL Divergence"

    estimator: Estimator
    cap: float | None = None
    gradient_of: Estimator | None = None
    """Takes this estimator's gradient and keeps the value."""
    against: Literal["ref_logp", "old_logp"] = "ref_logp"

    def terms(self, tokens: Tokens) -> Tensor:
        d = tokens.logp - getattr(tokens, self.against)
        floor = None if self.cap is None else -self.cap
        estimate = tokens.clip(kl_estimate(tokens, d, self.estimator), floor, self.cap)
        if self.gradient_of is None:
            return estimate
        carrier = kl_estimate(tokens, d, self.gradient_of)
        return estimate.detach() + (carrier - carrier.detach())


class ExactKL(TokenLoss):
    """Σ p · (log p − log q) over the vocabulary, with p the policy unless `direction` says"""

    family = "logits"

    direction: Literal["policy_to_reference", "reference_to_policy"] = "policy_to_reference"

    def terms(self, tokens: Tokens) -> Tensor:
        p, q = tokens.logits.log_softmax(-1), tokens.ref_logits.detach().log_softmax(-1)
        if self.direction == "reference_to_policy":
            p, q = q, p
        return (p.exp() * (p - q)).sum(-1)


class Entropy(TokenLoss):
    """The aggregate of the policy's entropy at each token, as the model gives it"""

    def terms(self, tokens: Tokens) -> Tensor:
        return tokens.entropy

"""KL penalties. r = exp(logp − old_logp) corrects for samples of an older policy."""

import math
from typing import Literal

from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Tokens
from rlparity.references.policy.ppo import importance_ratio

KLEstimator = Literal["k1", "k2", "k3", "abs"]


def kl_estimate(tokens: Tokens, d: Tensor, estimator: KLEstimator) -> Tensor:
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

    estimator: KLEstimator
    cap: float | None = None
    gradient_of: KLEstimator | None = None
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


class ScoreFunctionKL(KL):
    """The estimator's value, with the gradient min(r, ratio_cap) · d · ∇logp of the true KL"""

    ratio_cap: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        weight = tokens.clip(importance_ratio(tokens), None, self.ratio_cap)
        carrier = (weight * (tokens.logp - tokens.ref_logp)).detach() * tokens.logp
        return super().terms(tokens).detach() + (carrier - carrier.detach())


class RatioWeightedK3(TokenLoss):
    """r · (exp(−d) + d − 1), with d = logp − ref_logp: k3, unbiased under the old policy"""

    paper = "arXiv 2512.02556"

    ratio_cap: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        k3 = kl_estimate(tokens, tokens.logp - tokens.ref_logp, "k3")
        return tokens.clip(importance_ratio(tokens), None, self.ratio_cap) * k3

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        # The gradient, r · d, is what remains when two parts of the term's own size cancel. And k3
        # near 0 is a difference of numbers near 1, whose rounding r multiplies.
        ratio = importance_ratio(tokens).detach().clamp(max=self.ratio_cap or math.inf)
        noise = tokens.aggregate(TERM_FLOOR**2 * ratio, self.aggregation, self.empty_rows).value
        return result.widened(noise, 1 + TERM_FLOOR * (self.terms(tokens.aside()).detach() + ratio))


class ForwardKL(TokenLoss):
    """exp(d) − d − 1 with d = logp − ref_logp: k3 of KL(ref ‖ policy), on the ref's samples"""

    paper = "Schulman 2020, Approximating KL Divergence"

    def terms(self, tokens: Tokens) -> Tensor:
        return kl_estimate(tokens, tokens.ref_logp - tokens.logp, "k3")


class ExactKL(TokenLoss):
    """Σ p · (log p − log q) over the vocabulary, with p the policy unless `direction` says"""

    family = "logits"

    direction: Literal["policy_to_reference", "reference_to_policy"] = "policy_to_reference"

    def terms(self, tokens: Tokens) -> Tensor:
        p, q = tokens.logits.log_softmax(-1), tokens.ref_logits.detach().log_softmax(-1)
        if self.direction == "reference_to_policy":
            p, q = q, p
        return (p.exp() * (p - q)).sum(-1)

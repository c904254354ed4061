"""Rewards with a KL penalty taken off, before they become advantages."""

from dataclasses import replace

from torch import Tensor

from rlparity.references.core.groups import Groups
from rlparity.references.core.reference import Expression, Reference
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Tokens, by_token
from rlparity.references.regularisers.kl import KLEstimator, kl_estimate


def _bounded(rewards: Tensor, bound: float | None) -> Tensor:
    return rewards if bound is None else rewards.clamp(-bound, bound)


class KLPenalisedReward(Expression):
    """rₜ − β · KL estimate, with d = old_logp − ref_logp"""

    paper = "arXiv 1909.08593"

    beta: float
    estimator: KLEstimator = "k1"
    cap: float | None = None

    def formula(self, tokens: Tokens) -> Expected:
        estimate = kl_estimate(tokens, tokens.old_logp - tokens.ref_logp, self.estimator)
        penalty = self.beta * tokens.clip(estimate, None, self.cap).detach()
        return by_token(tokens.token_rewards - penalty)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        rewards, penalty = tokens.token_rewards, tokens.token_rewards - result.value
        return replace(result, scale=rewards.abs() + penalty.abs() + self.beta * TERM_FLOOR)


class SequenceKLPenalty(Expression):
    """The inner advantage of clip(r) − β · Σ (old_logp − ref_logp)"""

    paper = "arXiv 2402.14740"
    family = "groups"

    inner: Reference
    beta: float
    reward_clip: float | None = None

    def formula(self, tokens: Tokens) -> Expected:
        penalty = self.beta * tokens.sum_by_row(tokens.old_logp - tokens.ref_logp).detach()
        rewards = _bounded(tokens.rewards, self.reward_clip) - penalty
        return self.inner(tokens.having(rewards=rewards))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        # The reward and the terms of the penalty may cancel.
        terms = self.beta * tokens.sum_by_row((tokens.old_logp - tokens.ref_logp).detach().abs())
        size = _bounded(tokens.rewards, self.reward_clip).abs() + terms
        return result.widened(0.1 * Groups(tokens.group).max(size))


class RewardAtLastToken(Reference):
    """The inner formula on rₜ = −kl_coef · KLₜ, plus the clipped reward at the row's last token"""

    paper = "arXiv 2203.02155"

    inner: Reference
    kl_coef: float
    reward_clip: float | None = None

    def __call__(self, tokens: Tokens) -> Expected:
        outcome = _bounded(tokens.rewards, self.reward_clip)
        rewards = tokens.is_last * outcome[tokens.row] - self.kl_coef * tokens.kl
        return self.inner(tokens.having(token_rewards=rewards))

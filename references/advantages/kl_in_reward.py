"""Rewards with a KL penalty taken off, before they become advantages."""

from dataclasses import replace

from torch import Tensor

from rlparity.references.core.groups import Groups
from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Tokens
from rlparity.references.regularisers.kl import Estimator, kl_estimate


def _bounded(rewards: Tensor, bound: float | None) -> Tensor:
    return rewards if bound is None else rewards.clamp(-bound, bound)


class KLPenalisedReward(Reference):
    """rₜ − β · KL estimate, with d = old_logp − ref_logp"""

    paper = "arXiv 1909.08593"

    beta: float
    estimator: Estimator = "k1"
    cap: float | None = None

    def __call__(self, tokens: Tokens) -> Expected:
        estimate = kl_estimate(tokens, tokens.old_logp - tokens.ref_logp, self.estimator)
        penalty = self.beta * tokens.clip(estimate, None, self.cap).detach()
        scale = tokens.token_rewards.abs() + penalty.abs() + self.beta * TERM_FLOOR
        return Expected(tokens.token_rewards - penalty, scale, "token")


class SequenceKLPenalty(Reference):
    """The inner advantage of clip(r) − β · Σ (old_logp − ref_logp)"""

    paper = "arXiv 2402.14740"
    family = "groups"

    inner: Reference
    beta: float
    reward_clip: float | None = None

    def __call__(self, tokens: Tokens) -> Expected:
        rewards = _bounded(tokens.rewards, self.reward_clip)
        log_ratio = (tokens.old_logp - tokens.ref_logp).detach()
        penalty = self.beta * tokens.sum_by_row(log_ratio)
        inner = self.inner(tokens.having(rewards=rewards - penalty))
        summed = rewards.abs() + self.beta * tokens.sum_by_row(log_ratio.abs())
        return replace(inner, scale=inner.scale + 0.1 * Groups(tokens.group).max(summed))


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

"""From one reward a response to advantages: penalties, clipping and batch statistics."""

from dataclasses import replace

import torch
from torch import Tensor

from rlparity.references.base import Reference
from rlparity.references.groups import Groups
from rlparity.references.tokens import Expected, Tokens


def _bounded(rewards: Tensor, bound: float | None) -> Tensor:
    return rewards if bound is None else rewards.clamp(-bound, bound)


class Clipped(Reference):
    """clip(inner, low, high)"""

    signed = ("low", "high")

    inner: Reference
    low: float | None = None
    high: float | None = None

    def __call__(self, tokens: Tokens) -> Expected:
        inner = self.inner(tokens)
        if self.low is None and self.high is None:
            return inner
        return replace(inner, value=inner.value.clamp(self.low, self.high))


class BatchCentredReward(Reference):
    """r − the mean reward of the whole batch"""

    family = "groups"

    def __call__(self, tokens: Tokens) -> Expected:
        batch, rewards = Groups(torch.zeros_like(tokens.group)), tokens.rewards
        return Expected(batch.centred(rewards), 2 * batch.max(rewards.abs()), "row")


class StandardisedRows(Reference):
    """(A − mean) / (sample std + eps), over the rows of the batch"""

    family = "groups"

    inner: Reference
    eps: float

    def __call__(self, tokens: Tokens) -> Expected:
        inner, batch = self.inner(tokens), Groups(torch.zeros_like(tokens.group))
        divisor = batch.std(inner.value, "sample") + self.eps
        value = batch.centred(inner.value) / divisor
        return Expected(value, inner.scale.max() / divisor * (1 + value.abs()), "row")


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

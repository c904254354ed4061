"""Advantages and value targets on rows that hold several episodes.

A terminated step has no future. A truncated step, and the last of a row, take the value of the
next state for it. No sum runs past the end of an episode.
"""

from dataclasses import replace
from typing import Literal

from torch import Tensor

from rlparity.references.control.on_policy import log_prob
from rlparity.references.core.reference import Expression, Reference
from rlparity.references.core.tokens import Expected, Tokens, by_token

Gives = Literal["advantages", "returns"]


def continues(tokens: Tokens) -> Tensor:
    """1 where the next step of the row belongs to the same episode, else 0."""
    return (~(tokens.terminated | tokens.truncated | tokens.is_last)).double()


def bootstrap(tokens: Tokens) -> Tensor:
    return ~tokens.terminated * tokens.next_values


def discount(tokens: Tokens, gamma: float, multi_step: bool) -> Tensor | float:
    """A transition that spans n steps discounts its next state by γⁿ."""
    return gamma ** tokens.steps_ahead.double() if multi_step else gamma


def td_error(tokens: Tokens, gamma: Tensor | float) -> Tensor:
    return tokens.reward + gamma * bootstrap(tokens) - tokens.values


def td_size(tokens: Tokens, gamma: Tensor | float) -> Tensor:
    """The terms of δ may cancel, so its rounding error is relative to their size."""
    return tokens.reward.abs() + gamma * bootstrap(tokens).abs() + tokens.values.abs()


class Estimate(Expression):
    """An advantage, or the value target that goes with it"""

    gamma: float
    gives: Gives = "advantages"
    multi_step: bool = False

    def discount(self, tokens: Tokens) -> Tensor | float:
        return discount(tokens, self.gamma, self.multi_step)


class LambdaEstimate(Estimate):
    """A sum along an episode, whose terms decay by γλ a step"""

    lam: float

    def decay(self, tokens: Tokens) -> Tensor:
        return self.discount(tokens) * self.lam * continues(tokens)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        size = tokens.discounted_sum(td_size(tokens, self.discount(tokens)), self.decay(tokens))
        return replace(result, scale=size)


class EpisodicGAE(LambdaEstimate):
    """Aₜ = δₜ + γλ·Aₜ₊₁ within an episode, with δₜ = rₜ + γV′ₜ − Vₜ"""

    paper = "arXiv 1506.02438"

    def formula(self, tokens: Tokens) -> Expected:
        advantages = tokens.discounted_sum(
            td_error(tokens, self.discount(tokens)), self.decay(tokens)
        )
        return by_token(advantages + tokens.values if self.gives == "returns" else advantages)


class LambdaReturn(LambdaEstimate):
    """Gₜ = rₜ + γ·((1 − λ)·V′ₜ + λ·Gₜ₊₁) within an episode; the advantage is G − V"""

    paper = "Sutton and Barto 2018, chapter 12"

    def formula(self, tokens: Tokens) -> Expected:
        lam = self.lam * continues(tokens)
        step = tokens.reward + self.discount(tokens) * (1 - lam) * bootstrap(tokens)
        returns = tokens.discounted_sum(step, self.decay(tokens))
        return by_token(returns if self.gives == "returns" else returns - tokens.values)


class VTrace(Estimate):
    """vₜ − Vₜ = ρₜδₜ + γcₜ·(vₜ₊₁ − Vₜ₊₁) and Aₜ = ρₜ·(rₜ + γvₜ₊₁ − Vₜ), ρ and c capped"""

    paper = "arXiv 1802.01561"

    rho_cap: float
    c_cap: float

    def traces(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """ρ, and γc within an episode."""
        ratio = (log_prob(tokens) - tokens.old_logp).exp()
        decay = self.discount(tokens) * ratio.clamp(max=self.c_cap) * continues(tokens)
        return ratio.clamp(max=self.rho_cap), decay

    def formula(self, tokens: Tokens) -> Expected:
        (rho, decay), within = self.traces(tokens), continues(tokens)
        returns = tokens.values + tokens.discounted_sum(
            rho * td_error(tokens, self.discount(tokens)), decay
        )
        if self.gives == "returns":
            return by_token(returns)
        future = within * tokens.following(returns) + (1 - within) * bootstrap(tokens)
        return by_token(rho * (tokens.reward + self.discount(tokens) * future - tokens.values))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        (rho, decay), size = self.traces(tokens), td_size(tokens, self.discount(tokens))
        scale = tokens.values.abs() + tokens.discounted_sum(rho * size, decay)
        if self.gives == "advantages":
            scale = rho * (size + continues(tokens) * tokens.following(scale))
        return replace(result, scale=scale)


class AfterAnAutoReset(Reference):
    """The inner estimate, where a truncated step bootstraps from its own value"""

    inner: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        own = tokens.values.where(tokens.truncated, tokens.next_values)
        return self.inner(tokens.having(next_values=own))


class OnStandardisedRewards(Expression):
    """The inner estimate, on (r − mean) / max(sample std, floor) over the batch"""

    inner: Reference
    std_floor: float

    def std(self, tokens: Tokens) -> Tensor:
        return tokens.reward.std().clamp(min=self.std_floor)

    def formula(self, tokens: Tokens) -> Expected:
        centred = tokens.reward - tokens.reward.mean()
        return self.inner(tokens.having(reward=centred / self.std(tokens)))

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        return result.widened((1 + result.scale) * tokens.reward.abs().max() / self.std(tokens))

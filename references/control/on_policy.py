"""On-policy losses of a Gaussian policy and its critic."""

import math
from dataclasses import replace
from typing import Literal, Self

from torch import Tensor

from rlparity.references.control.networks import Distance, Gaussian, distance, gaussian, scalar
from rlparity.references.core.reference import Reference, TokenLoss
from rlparity.references.core.tokens import Expected, Tokens
from rlparity.references.policy.ppo import clipped_surrogate
from rlparity.references.supervised.critic import value_error


def log_prob(tokens: Tokens) -> Tensor:
    return gaussian(tokens.actor, tokens.observation).log_prob(tokens.action)


def kl_from_old_policy(tokens: Tokens) -> Tensor:
    old = Gaussian(tokens.old_loc, tokens.old_scale)
    return old.kl_to(gaussian(tokens.actor, tokens.observation))


def proximal_policy(tokens: Tokens, multiple: float) -> Gaussian:
    """It has this multiple of the policy's weights, without their gradient."""
    return gaussian(multiple * tokens.actor.detach(), tokens.observation)


class PolicyGradient(TokenLoss):
    """−A · log π(a | s)"""

    paper = "Williams 1992; A3C, arXiv 1602.01783"

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.advantages * log_prob(tokens)


class Surrogate(TokenLoss):
    """−min(r·A, clip(r, 1 ± clip)·A), with A standardised over the batch if `std` is given"""

    paper = "arXiv 1707.06347"

    clip: float | None
    std: Literal["sample", "population"] | None = None
    std_floor: float = 1e-6
    agents: int = 1
    """That many consecutive rows are one team's, and each agent is standardised apart."""

    def standardised(self, tokens: Tokens) -> tuple[Tensor, float]:
        """The advantages, and by how much that magnifies their rounding error."""
        advantages, magnified = tokens.advantages.clone(), 0.0
        for agent in range(self.agents if self.std and len(advantages) > 1 else 0):
            own = tokens.advantages[mine := tokens.row % self.agents == agent]
            std = own.std(correction=int(self.std == "sample")).clamp(min=self.std_floor)
            advantages[mine] = (own - own.mean()) / std
            magnified = max(magnified, (own.abs().max() / std).item())
        return advantages, magnified

    def terms(self, tokens: Tokens) -> Tensor:
        ratio, advantages = (log_prob(tokens) - tokens.old_logp).exp(), self.standardised(tokens)[0]
        return -clipped_surrogate(tokens, ratio, advantages, self.clip, self.clip)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        magnified = self.standardised(tokens)[1]
        return result.widened(result.scale * magnified) if magnified else result


class DecoupledSurrogate(Surrogate):
    """stopgrad(π_prox / π_old) · the surrogate in r = π / π_prox, with π_old ≥ π / cap"""

    paper = "PPO-EWMA, arXiv 2110.00641"

    proximal: float | None = None
    """π_prox has this multiple of the policy's weights. With None it is π_old."""
    cap: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        old = proximal = tokens.old_logp
        if self.proximal is not None:
            proximal = proximal_policy(tokens, self.proximal).log_prob(tokens.action)
        if self.cap:
            old = old.maximum(tokens.stop_gradient(log_prob(tokens)) - math.log(self.cap))
        return (proximal - old).exp() * super().terms(tokens.having(old_logp=proximal))


class AdaptedBeta(Reference):
    """β·increment if the mean KL exceeds 1.5·target, β·decrement if it is below target / 1.5"""

    paper = "arXiv 1707.06347, section 4"

    beta: float
    target: float
    increment: float = 2.0
    decrement: float = 0.5

    def __call__(self, tokens: Tokens) -> Expected:
        kl = kl_from_old_policy(tokens).mean().expand(len(tokens.row))
        high, low = tokens.exceeds(kl, self.target * 1.5), ~tokens.exceeds(kl, self.target / 1.5)
        factor = self.increment if high.any() else self.decrement if low.any() else 1.0
        beta = kl.new_tensor(self.beta * factor)
        return Expected(beta, beta, "batch")

    def after(self, tokens: Tokens) -> Self:
        return replace(self, beta=float(self(tokens).value))


class KLPenalty(DecoupledSurrogate):
    """−r·A + β · KL(old policy ‖ policy)"""

    paper = "arXiv 1707.06347, section 4"

    schedule: AdaptedBeta
    clip: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        return super().terms(tokens) + self.schedule.beta * kl_from_old_policy(tokens)


class AgainstTheProximal(Reference):
    """The inner formula, with the KL taken from the proximal policy and not from the old one"""

    paper = "PPO-EWMA, arXiv 2110.00641"

    inner: Reference
    proximal: float
    """It has this multiple of the policy's weights."""

    def __call__(self, tokens: Tokens) -> Expected:
        policy = proximal_policy(tokens, self.proximal)
        return self.inner(tokens.having(old_loc=policy.loc, old_scale=policy.scale))


class EntropyBonus(TokenLoss):
    """−coefficient · H(π(· | s))"""

    coefficient: float

    def terms(self, tokens: Tokens) -> Tensor:
        return -self.coefficient * gaussian(tokens.actor, tokens.observation).entropy()


class CriticLoss(TokenLoss):
    """coefficient · max(distance(V − R), distance(V_old + clip(V − V_old, ±clip) − R))"""

    distance: Distance
    coefficient: float = 1.0
    clip: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        error = value_error(tokens, scalar(tokens.critic, tokens.observation), self.clip)
        return self.coefficient * distance(tokens, error, self.distance)

"""Offline losses for continuous actions: IQL, CQL and TD3+BC."""

import math

import torch
from torch import Tensor

from rlparity.references.control.networks import deterministic, gaussian, scalar
from rlparity.references.control.off_policy import BellmanError, first_critic_at_own_action
from rlparity.references.control.on_policy import log_prob
from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


class ImplicitLoss(TokenLoss):
    """A loss on u = minᵢ Q̄ᵢ(s, a) − V(s)"""

    paper = "IQL, arXiv 2110.06169"

    def target_values(self, tokens: Tokens) -> Tensor:
        return scalar(tokens.target_q, tokens.observation, tokens.action)

    def advantage(self, tokens: Tokens) -> Tensor:
        return self.target_values(tokens).amin(0) - scalar(tokens.critic, tokens.observation)


class Expectile(ImplicitLoss):
    """|τ − 1(u < 0)| · u², with u = minᵢ Q̄ᵢ(s, a) − V(s)"""

    expectile: float

    def terms(self, tokens: Tokens) -> Tensor:
        u = self.advantage(tokens)
        return (self.expectile - (u < 0).double()).abs() * u**2


class ImplicitCritic(BellmanError):
    """Σᵢ distance(Qᵢ(s, a) − r − γ·V(s′))"""

    paper = "IQL, arXiv 2110.06169"

    def next_value(self, tokens: Tokens) -> Tensor:
        return scalar(tokens.critic, tokens.next_observation)


class AdvantageWeighted(ImplicitLoss):
    """−min(exp(β·(minᵢ Q̄ᵢ(s, a) − V(s))), cap) · log π(a | s), which trains π alone"""

    beta: float
    cap: float | None = 100.0

    def log_prob(self, tokens: Tokens) -> Tensor:
        return log_prob(tokens)

    def terms(self, tokens: Tokens) -> Tensor:
        weight = tokens.stop_gradient(self.beta * self.advantage(tokens)).exp()
        return -weight.clamp(max=self.cap or math.inf) * self.log_prob(tokens)


class Conservative(TokenLoss):
    """weight · Σᵢ (T·log Σₖ exp((Qᵢ(s, aₖ) − log q(aₖ)) / T) − Qᵢ(s, a))

    The aₖ come in equal numbers from the uniform density on (−1, 1), from π(· | s) and from
    π(· | s′), and the sum is not divided by their number, as in the authors' code.
    """

    paper = "CQL(H), arXiv 2006.04779"

    temperature: float
    weight: float

    def terms(self, tokens: Tokens) -> Tensor:
        def corrected(action: Tensor, log_density: Tensor | float) -> Tensor:
            return scalar(tokens.q, tokens.observation, action) - log_density

        actor, uniform = tokens.stop_gradient(tokens.actor), tokens.uniform_actions.unbind(1)
        here = gaussian(actor, tokens.observation).sample(tokens.noise)
        ahead = gaussian(actor, tokens.next_observation).sample(tokens.next_noise)
        samples = [corrected(action, -math.log(2) * action.shape[-1]) for action in uniform]
        samples += [corrected(*here), corrected(*ahead)] * len(uniform)
        soft_maximum = self.temperature * (torch.stack(samples) / self.temperature).logsumexp(0)
        return self.weight * (soft_maximum - corrected(tokens.action, 0.0)).sum(0)


class LagrangeConservative(Conservative):
    """stopgrad(α′) · Σᵢ (cᵢ − τ), where cᵢ is the conservative term of critic i"""

    signed = ("threshold",)

    threshold: float

    def excess(self, tokens: Tokens) -> Tensor:
        return super().terms(tokens) - len(tokens.q) * self.threshold

    def terms(self, tokens: Tokens) -> Tensor:
        return tokens.stop_gradient(tokens.log_alpha_prime.exp()) * self.excess(tokens)


class LagrangeMultiplier(LagrangeConservative):
    """−α′ · stopgrad(meanᵢ cᵢ − τ), where cᵢ is the conservative term of critic i"""

    def terms(self, tokens: Tokens) -> Tensor:
        excess = tokens.stop_gradient(self.excess(tokens)) / len(tokens.q)
        return -tokens.log_alpha_prime.exp() * excess


class RegularisedActor(TokenLoss):
    """−λ·Q₁(s, μ(s)) + mean (μ − a)², with λ = alpha / stopgrad(mean |Q₁|); means over the batch"""

    paper = "TD3+BC, arXiv 2106.06860"

    alpha: float

    def terms(self, tokens: Tokens) -> Tensor:
        q = first_critic_at_own_action(tokens)
        error = deterministic(tokens.controller, tokens.observation) - tokens.action
        return -self.alpha / tokens.stop_gradient(q.abs().mean()) * q + error.square().mean()

"""Off-policy actor-critic losses for continuous actions: DDPG, TD3 and SAC."""

from typing import ClassVar, Literal

from torch import Tensor

from rlparity.references.control.networks import (
    Distance,
    deterministic,
    distance,
    gaussian,
    least,
    scalar,
)
from rlparity.references.control.value_targets import discount
from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


class BellmanError(TokenLoss):
    """Σᵢ distance(Qᵢ(s, a) − r − γV′), where subclasses give V′"""

    gamma: float
    distance: Distance
    multi_step: bool = False

    def values(self, tokens: Tokens) -> Tensor:
        """One row a critic."""
        return scalar(tokens.q, tokens.observation, tokens.action)

    def next_value(self, tokens: Tokens) -> Tensor:
        raise NotImplementedError

    def errors(self, tokens: Tokens) -> Tensor:
        future = tokens.stop_gradient(self.next_value(tokens))
        gamma = discount(tokens, self.gamma, self.multi_step)
        return self.values(tokens) - (tokens.reward + gamma * future * ~tokens.terminated)

    def terms(self, tokens: Tokens) -> Tensor:
        return distance(tokens, self.errors(tokens), self.distance).sum(0)


def first_critic_at_own_action(tokens: Tokens) -> Tensor:
    action = deterministic(tokens.controller, tokens.observation)
    return scalar(tokens.stop_gradient(tokens.q[0]), tokens.observation, action)


class DeterministicActor(TokenLoss):
    """−Q₁(s, μ(s)), which trains μ alone"""

    paper = "DDPG, arXiv 1509.02971"

    def terms(self, tokens: Tokens) -> Tensor:
        return -first_critic_at_own_action(tokens)


class DDPGCritic(BellmanError):
    """distance(Q(s, a) − r − γ·Q̄(s′, μ̄(s′)))"""

    paper = "arXiv 1509.02971"

    target_actor: bool = True
    """Whether the next action comes from a delayed copy of the actor."""

    def values(self, tokens: Tokens) -> Tensor:
        return super().values(tokens)[:1]

    def next_value(self, tokens: Tokens) -> Tensor:
        actor = tokens.target_controller if self.target_actor else tokens.controller
        action = deterministic(actor, tokens.next_observation)
        return scalar(tokens.target_q[0], tokens.next_observation, action)


class TD3Critic(BellmanError):
    """Σᵢ distance(Qᵢ(s, a) − r − γ·minⱼ Q̄ⱼ(s′, clip(μ̄(s′) + clip(σε, ±c), ±1)))"""

    paper = "arXiv 1802.09477"

    policy_noise: float
    noise_clip: float

    def next_value(self, tokens: Tokens) -> Tensor:
        noise = (self.policy_noise * tokens.next_noise).clamp(-self.noise_clip, self.noise_clip)
        action = deterministic(tokens.target_controller, tokens.next_observation) + noise
        return scalar(tokens.target_q, tokens.next_observation, action.clamp(-1, 1)).amin(0)


def alpha(tokens: Tokens) -> Tensor:
    return tokens.stop_gradient(tokens.log_alpha.exp())


def sampled_action(tokens: Tokens, squashed: bool = False) -> tuple[Tensor, Tensor]:
    """ã ~ π(· | s), reparameterised, and its log-prob."""
    return gaussian(tokens.actor, tokens.observation).sample(tokens.noise, squashed)


class SoftCritic(BellmanError):
    """Σᵢ distance(Qᵢ(s, a) − r − γ·(minⱼ Q̄ⱼ(s′, a′) − α·log π(a′ | s′))), with a′ ~ π"""

    paper = "SAC, arXiv 1812.05905"
    squashed: ClassVar[bool] = False

    entropy: bool = True
    """Whether the backup holds the entropy term."""
    target_network: bool = True
    """CrossQ (arXiv 1902.05605) has none: its Q̄ is Q."""

    def next_value(self, tokens: Tokens) -> Tensor:
        policy = gaussian(tokens.actor, tokens.next_observation)
        action, logp = policy.sample(tokens.next_noise, self.squashed)
        critics = tokens.target_q if self.target_network else tokens.q
        value = scalar(critics, tokens.next_observation, action).amin(0)
        return value - alpha(tokens) * logp if self.entropy else value


class SoftEntropy(TokenLoss):
    """α·log π(ã | s), with ã ~ π reparameterised"""

    paper = "SAC, arXiv 1812.05905"

    def terms(self, tokens: Tokens) -> Tensor:
        return alpha(tokens) * sampled_action(tokens)[1]


class SoftActor(TokenLoss):
    """α·log π(ã | s) − minᵢ Qᵢ(s, ã), with ã ~ π reparameterised; it trains π alone"""

    paper = "SAC, arXiv 1812.05905"
    squashed: ClassVar[bool] = False

    def terms(self, tokens: Tokens) -> Tensor:
        action, logp = sampled_action(tokens, self.squashed)
        values = scalar(tokens.stop_gradient(tokens.q), tokens.observation, action)
        return alpha(tokens) * logp - least(tokens, values)


class SoftValue(TokenLoss):
    """distance(V(s) − stopgrad(minᵢ Q̄ᵢ(s, ã) − α·log π(ã | s))), with ã ~ π"""

    paper = "SAC, arXiv 1801.01290"

    distance: Distance

    def terms(self, tokens: Tokens) -> Tensor:
        action, logp = sampled_action(tokens)
        target = scalar(tokens.target_q, tokens.observation, action).amin(0) - alpha(tokens) * logp
        error = scalar(tokens.critic, tokens.observation) - tokens.stop_gradient(target)
        return distance(tokens, error, self.distance)


class Temperature(TokenLoss):
    """−α · stopgrad(log π(ã | s) + target entropy)"""

    paper = "SAC, arXiv 1812.05905"
    signed = ("target_entropy",)

    target_entropy: float
    multiplier: Literal["alpha", "log_alpha"] = "alpha"

    def log_prob(self, tokens: Tokens) -> Tensor:
        return sampled_action(tokens)[1]

    def terms(self, tokens: Tokens) -> Tensor:
        multiplier = tokens.log_alpha.exp() if self.multiplier == "alpha" else tokens.log_alpha
        return -multiplier * tokens.stop_gradient(self.log_prob(tokens) + self.target_entropy)


class SquashedCritic(SoftCritic):
    """SAC's critic loss, where the action is the tanh of a Gaussian sample"""

    squashed = True


class SquashedActor(SoftActor):
    """SAC's actor loss, where the action is the tanh of a Gaussian sample"""

    squashed = True


class SquashedTemperature(Temperature):
    """SAC's temperature loss, where the action is the tanh of a Gaussian sample"""

    def log_prob(self, tokens: Tokens) -> Tensor:
        return sampled_action(tokens, squashed=True)[1]

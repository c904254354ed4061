"""Losses for discrete actions, whose networks give one number an action."""

from torch import Tensor

from rlparity.references.control.networks import linear
from rlparity.references.control.off_policy import BellmanError, Temperature, alpha
from rlparity.references.control.offline import AdvantageWeighted, Expectile, ImplicitCritic
from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


def at(values: Tensor, choice: Tensor) -> Tensor:
    return values[..., range(len(choice)), choice]


def expectation(logp: Tensor, values: Tensor) -> Tensor:
    return (logp.exp() * values).sum(-1)


class DiscreteBellmanError(BellmanError):
    """The Bellman error of critics that give one value an action"""

    def values(self, tokens: Tokens) -> Tensor:
        return at(linear(tokens.action_q, tokens.observation), tokens.choice)


class DQN(DiscreteBellmanError):
    """distance(Q(s, a) − r − γ·Q̄(s′, a*)), where a* is best by Q̄, or by Q if `double`"""

    paper = "Mnih et al. 2015; double DQN, arXiv 1509.06461"

    double: bool = False

    def values(self, tokens: Tokens) -> Tensor:
        return super().values(tokens)[:1]

    def next_value(self, tokens: Tokens) -> Tensor:
        online = linear(tokens.action_q[0], tokens.next_observation)
        delayed = linear(tokens.target_action_q[0], tokens.next_observation)
        if not self.double:
            return delayed.amax(-1)
        best, second = online.topk(2).values.T
        tokens.kink(best - second, 0.0, jumps=True)
        return at(delayed, online.argmax(-1))


class DiscreteConservative(TokenLoss):
    """log Σ exp Q(s, ·) − Q(s, a)"""

    paper = "CQL(H), arXiv 2006.04779"

    def terms(self, tokens: Tokens) -> Tensor:
        values = linear(tokens.action_q[0], tokens.observation)
        return values.logsumexp(-1) - at(values, tokens.choice)


def soft_value(tokens: Tokens, critics: Tensor, observation: Tensor) -> Tensor:
    logp = linear(tokens.chooser, observation).log_softmax(-1)
    return expectation(logp, linear(critics, observation).amin(0) - alpha(tokens) * logp)


class DiscreteSoftCritic(DiscreteBellmanError):
    """Σᵢ distance(Qᵢ(s, a) − r − γ·Σ π(· | s′)·(minⱼ Q̄ⱼ(s′, ·) − α·log π(· | s′)))"""

    paper = "arXiv 1910.07207"

    def next_value(self, tokens: Tokens) -> Tensor:
        return soft_value(tokens, tokens.target_action_q, tokens.next_observation)


class DiscreteSoftActor(TokenLoss):
    """Σ π(· | s)·(α·log π(· | s) − minᵢ Qᵢ(s, ·)), which trains π alone"""

    paper = "arXiv 1910.07207"

    def terms(self, tokens: Tokens) -> Tensor:
        return -soft_value(tokens, tokens.stop_gradient(tokens.action_q), tokens.observation)


class DiscreteTemperature(Temperature):
    """−α · stopgrad(Σ π·log π + target entropy)"""

    paper = "arXiv 1910.07207"

    def log_prob(self, tokens: Tokens) -> Tensor:
        logp = linear(tokens.chooser, tokens.observation).log_softmax(-1)
        return expectation(logp, logp)


class DiscreteExpectile(Expectile):
    """|τ − 1(u < 0)| · u², with u = minᵢ Q̄ᵢ(s, a) − V(s)"""

    def target_values(self, tokens: Tokens) -> Tensor:
        return at(linear(tokens.target_action_q, tokens.observation), tokens.choice)


class DiscreteImplicitCritic(DiscreteBellmanError, ImplicitCritic):
    """Σᵢ distance(Qᵢ(s, a) − r − γ·V(s′))"""


class DiscreteAdvantageWeighted(AdvantageWeighted):
    """−min(exp(β·(minᵢ Q̄ᵢ(s, a) − V(s))), cap) · log π(a | s), which trains π alone"""

    def target_values(self, tokens: Tokens) -> Tensor:
        return at(linear(tokens.target_action_q, tokens.observation), tokens.choice)

    def log_prob(self, tokens: Tokens) -> Tensor:
        return at(linear(tokens.chooser, tokens.observation).log_softmax(-1), tokens.choice)

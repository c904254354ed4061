"""Losses of several critics that are not trained alike: REDQ's, and those of the first SAC."""

import torch
from torch import Tensor

from rlparity.references.control.networks import gaussian, scalar, three_of
from rlparity.references.control.off_policy import BellmanError, Temperature, alpha, sampled_action
from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens

DRAWN_CRITICS = [0, 2]


class EnsembleCritic(BellmanError):
    """Σᵢ distance(Qᵢ(s, a) − r − γ·(minⱼ Q̄ⱼ(s′, a′) − α·log π(a′ | s′))), j over a drawn subset"""

    paper = "REDQ, arXiv 2101.05982"

    def values(self, tokens: Tokens) -> Tensor:
        return scalar(three_of(tokens.q), tokens.observation, tokens.action)

    def next_value(self, tokens: Tokens) -> Tensor:
        action, logp = gaussian(tokens.actor, tokens.next_observation).sample(tokens.next_noise)
        drawn = three_of(tokens.target_q)[DRAWN_CRITICS]
        return scalar(drawn, tokens.next_observation, action).amin(0) - alpha(tokens) * logp


class EnsembleActor(TokenLoss):
    """Σᵢ (α·log π(ã | s) − Qᵢ(s, ã)), with ã ~ π reparameterised; it trains π alone"""

    paper = "REDQ, arXiv 2101.05982"

    def terms(self, tokens: Tokens) -> Tensor:
        action, logp = sampled_action(tokens)
        values = scalar(three_of(tokens.stop_gradient(tokens.q)), tokens.observation, action)
        return (alpha(tokens) * logp - values).sum(0)


class TemperatureAtBothStates(Temperature):
    """−α · stopgrad(the mean of log π(ã | s) and log π(a′ | s′), + target entropy)"""

    independent = False

    def log_prob(self, tokens: Tokens) -> Tensor:
        later = gaussian(tokens.actor, tokens.next_observation).sample(tokens.next_noise)[1]
        return (super().log_prob(tokens) + later) / 2


class DealtCritic(BellmanError):
    """distance(Qᵢ(s, a) − r − γ·V̄(s′)), where each of two critics gets one half of the rows"""

    paper = "SAC, arXiv 1801.01290"
    independent = False

    def values(self, tokens: Tokens) -> Tensor:
        first, second = super().values(tokens)
        return torch.where(tokens.row < tokens.rows // 2, first, second)[None]

    def next_value(self, tokens: Tokens) -> Tensor:
        return scalar(tokens.critic, tokens.next_observation)

"""Policy gradients with no importance ratio in their weight."""

from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


class Reinforce(TokenLoss):
    """−A · logp"""

    paper = "Williams 1992"

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.advantages * tokens.logp


class OnPolicySurrogate(TokenLoss):
    """−A · p / stopgrad(p): PPO with every ratio 1, so that the gradient is REINFORCE's"""

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.advantages * (tokens.logp - tokens.logp.detach()).exp()


class OPMD(TokenLoss):
    """−A · logp / (1 + τ)"""

    paper = "arXiv 2505.17826"

    tau: float

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.advantages * tokens.logp / (1 + self.tau)


class DRO(TokenLoss):
    """−A · logp + β/2 · (log r)²"""

    independent = False

    beta: float

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio = tokens.logp - tokens.old_logp
        return -tokens.advantages * tokens.logp + self.beta / 2 * log_ratio**2

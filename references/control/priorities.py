"""The priority that a critic's loss gives each transition, for prioritised replay."""

from rlparity.references.control.distributional import TruncatedQuantiles
from rlparity.references.control.off_policy import BellmanError
from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens


class LargestError(Reference):
    """maxᵢ |δᵢ|^power, with δᵢ the error of critic i; for quantiles, its mean size"""

    paper = "prioritised replay, arXiv 1511.05952, where the power is 1"

    critic: BellmanError | TruncatedQuantiles
    power: float

    def __call__(self, tokens: Tokens) -> Expected:
        sizes = self.critic.errors(tokens).abs()
        by_critic = sizes.flatten(1, -2).mean(1) if sizes.dim() > 2 else sizes
        return tokens.aggregate(by_critic.amax(0) ** self.power, "per_token")

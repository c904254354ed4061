"""A control loss on other networks than the batch's: undelayed, more of them, or with α bounded."""

import math
from typing import Literal

from rlparity.references.control.networks import three_of
from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens

Network = Literal["q", "action_q", "atom_q", "quantile_q", "controller"]


class Undelayed(Reference):
    """The inner loss, where a network stands for its own delayed copy, without gradient"""

    inner: Reference
    network: Network

    def __call__(self, tokens: Tokens) -> Expected:
        own = tokens.stop_gradient(getattr(tokens, self.network))
        return self.inner(tokens.having(**{f"target_{self.network}": own}))


class WithThreeCritics(Reference):
    """The inner loss, where the difference of the two critics is a third"""

    inner: Reference
    network: Network

    def __call__(self, tokens: Tokens) -> Expected:
        names = self.network, f"target_{self.network}"
        return self.inner(tokens.having(**{k: three_of(getattr(tokens, k)) for k in names}))


class BoundedAlpha(Reference):
    """The inner loss, once log α has been projected into its bounds, where it keeps its gradient"""

    independent = False

    inner: Reference
    low: float | None = None
    high: float | None = None

    def __call__(self, tokens: Tokens) -> Expected:
        free = tokens.log_alpha.detach()
        bounds = math.log(self.low) if self.low else -math.inf, math.log(self.high or math.inf)
        return self.inner(tokens.having(log_alpha=tokens.log_alpha + (free.clamp(*bounds) - free)))

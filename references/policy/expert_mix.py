"""Learning from an expert's rows beside the policy's own. `expert` is 1 on the expert's rows."""

import math

import torch
from torch import Tensor

from rlparity.references.core.reference import Reference, TokenLoss
from rlparity.references.core.tokens import Expected, Tokens


def on_rows(loss: TokenLoss, tokens: Tokens, chosen: Tensor) -> Expected:
    """The loss of the chosen rows, as if the batch held no others."""
    inside, renumbered = chosen[tokens.row], chosen.cumsum(0) - 1
    subset = Tokens({}, renumbered[tokens.row[inside]], int(chosen.sum()))
    part = subset.aggregate(loss.terms(tokens)[inside], loss.aggregation, loss.empty_rows)
    weights = torch.zeros(len(inside), dtype=torch.float64)
    weights[inside] = subset.weights(loss.aggregation, loss.empty_rows)
    return loss.allow_for_rounding(tokens, Expected(part.value, part.scale, part.per, weights))


class OnOwnRows(Reference):
    """The inner loss, over the rows that the policy sampled"""

    inner: TokenLoss

    def __call__(self, tokens: Tokens) -> Expected:
        return on_rows(self.inner, tokens, tokens.expert == 0)


class ExpertMix(Reference):
    """(1 − μ) · the policy loss on the policy's rows + μ · the cloning loss on the expert's"""

    paper = "arXiv 2508.11408"

    policy: TokenLoss
    cloning: TokenLoss
    mu: float

    def __call__(self, tokens: Tokens) -> Expected:
        own = on_rows(self.policy, tokens, tokens.expert == 0)
        return own * (1 - self.mu) + on_rows(self.cloning, tokens, tokens.expert != 0) * self.mu


def warm_up_then_cosine(step: int, warm_up: int, decay: int, peak: float, valley: float) -> float:
    """A straight rise from 0 to the peak, half a cosine down to the valley, then the valley."""
    if step < warm_up:
        return peak * step / warm_up
    progress = min((step - warm_up) / decay, 1.0) if decay else 1.0
    return valley + (peak - valley) * math.cos(math.pi / 2 * progress) ** 2

"""How much of a batch a clip acts on."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Level, Tokens, pooled


class ClippedShare(TokenLoss):
    """1 where r < floor or r > cap, and the advantage has the sign that `where` asks for"""

    floor: float | None = None
    cap: float | None = None
    where: Literal["it acts", "A < 0", "anywhere"] = "it acts"
    """In PPO a floor acts where A < 0, and a cap where A > 0."""
    level: Level = "token"

    def terms(self, tokens: Tokens) -> Tensor:
        ratio = pooled(tokens, tokens.logp - tokens.old_logp, self.level).exp()
        below = above = torch.zeros_like(ratio, dtype=torch.bool)
        if self.floor is not None:
            below = tokens.exceeds(-ratio, -self.floor)
        if self.cap is not None:
            above = tokens.exceeds(ratio, self.cap)
        if self.where == "anywhere":
            return (below | above).double()
        negative = tokens.advantages < 0
        capped = negative if self.where == "A < 0" else tokens.advantages > 0
        return ((below & negative) | (above & capped)).double()


def share_clipped(
    clip_low: float,
    clip_high: float,
    where: Literal["it acts", "anywhere"] = "it acts",
    level: Level = "token",
) -> ClippedShare:
    floor = max(1 - clip_low, 0.0)
    return ClippedShare(
        floor=floor, cap=1 + clip_high, where=where, level=level, aggregation="token_mean"
    )


def share_dual_clipped(cap: float) -> ClippedShare:
    return ClippedShare(cap=cap, where="A < 0", aggregation="token_mean")

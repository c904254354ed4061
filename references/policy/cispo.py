"""Losses −stopgrad(w) · A · logp, with a weight w made from r = exp(logp − old_logp)."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens
from rlparity.references.policy.ppo import clipped_ratio, importance_ratio


def within_trust(tokens: Tokens, ratio: Tensor, low: float, high: float) -> Tensor:
    """False where the ratio has left [1 − low, 1 + high] in the direction that A favours."""
    rose, fell = tokens.exceeds(ratio, 1 + high), tokens.exceeds(-ratio, low - 1)
    return ~(rose & (tokens.advantages > 0) | fell & (tokens.advantages < 0))


class CISPO(TokenLoss):
    """−stopgrad(clip(r, 1 − low, 1 + high)) · A · logp"""

    paper = "arXiv 2506.13585"

    clip_low: float | None = None
    clip_high: float | None

    def terms(self, tokens: Tokens) -> Tensor:
        weight = tokens.stop_gradient(clipped_ratio(tokens, self.clip_low, self.clip_high))
        return -weight * tokens.advantages * tokens.logp


class MaskedCISPO(CISPO):
    """CISPO, without the tokens whose ratio left [1 − mask_low, 1 + mask_high] in A's direction"""

    mask_low: float
    mask_high: float

    def terms(self, tokens: Tokens) -> Tensor:
        kept = within_trust(tokens, importance_ratio(tokens), self.mask_low, self.mask_high)
        return super().terms(tokens) * kept


class TOPR(TokenLoss):
    """−stopgrad(α) · A · logp, with α = min(π(y)/π_old(y), 1) if A ≤ threshold, and otherwise 1"""

    paper = "arXiv 2503.14286"
    row_advantages = True
    signed = ("threshold",)

    threshold: float = 0.0

    def log_ratio(self, tokens: Tokens) -> Tensor:
        return tokens.row_sum(tokens.logp - tokens.old_logp)

    def terms(self, tokens: Tokens) -> Tensor:
        capped = self.log_ratio(tokens).clamp(max=0).exp()
        taper = torch.where(tokens.advantages > self.threshold, 1.0, capped)
        return -tokens.stop_gradient(taper) * tokens.advantages * tokens.logp


class REC(TokenLoss):
    """−stopgrad(gate · weight) · A · logp + coefficient · regulariser"""

    paper = "arXiv 2509.24203"
    independent = False

    gate: Literal["none", "one_side", "one_side_by_row", "two_side", "ring"] = "none"
    clip_low: float
    clip_high: float
    ring_low: float
    ring_high: float
    """Beyond the ring, a token that A would pull back counts again."""
    weight: Literal["none", "ratio", "row_ratio", "exp_advantage"] = "none"
    temperature: float = 1.0
    regulariser: Literal["none", "squared_log_ratio", "likelihood"] = "none"
    coefficient: float = 0.0

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio, advantage = tokens.logp - tokens.old_logp, tokens.advantages
        ratio, row_ratio = log_ratio.exp(), tokens.row_mean(log_ratio).exp()
        weights = {
            "none": torch.ones_like(ratio),
            "ratio": ratio,
            "row_ratio": row_ratio,
            "exp_advantage": (advantage / self.temperature).exp(),
        }
        kept = self.kept(tokens, row_ratio if self.gate == "one_side_by_row" else ratio)
        weight = tokens.stop_gradient(torch.where(kept, weights[self.weight], 0.0))
        penalties: dict[str, Tensor | float] = {
            "none": 0.0,
            "squared_log_ratio": log_ratio**2,
            "likelihood": -tokens.logp,
        }
        return -weight * advantage * tokens.logp + self.coefficient * penalties[self.regulariser]

    def kept(self, tokens: Tokens, ratio: Tensor) -> Tensor:
        if self.gate == "none":
            return torch.ones_like(ratio, dtype=torch.bool)
        if self.gate.startswith("one_side"):
            return within_trust(tokens, ratio, self.clip_low, self.clip_high)
        rose = tokens.exceeds(ratio, 1 + self.clip_high)
        inside = ~(rose | tokens.exceeds(-ratio, self.clip_low - 1))
        if self.gate == "two_side":
            return inside
        far_below = tokens.exceeds(-ratio, self.ring_low - 1)
        far_above = tokens.exceeds(ratio, 1 + self.ring_high)
        return inside | torch.where(tokens.advantages > 0, far_below, far_above)

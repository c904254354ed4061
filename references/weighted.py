"""Policy gradients that weigh, or leave out, each token by its ratio r = exp(logp − old_logp)."""

import math
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from rlparity.references.base import TokenLoss
from rlparity.references.policy import CISPO, PPO, SAPO, importance_ratio
from rlparity.references.tokens import TERM_FLOOR, Expected, Tokens


def within_trust(tokens: Tokens, ratio: Tensor, low: float, high: float) -> Tensor:
    """False where the ratio has left [1 − low, 1 + high] in the direction that A favours."""
    rose, fell = tokens.exceeds(ratio, 1 + high), tokens.exceeds(-ratio, low - 1)
    return ~(rose & (tokens.advantages > 0) | fell & (tokens.advantages < 0))


class OnPolicySurrogate(TokenLoss):
    """−A · p / stopgrad(p): PPO with every ratio 1, so that the gradient is REINFORCE's"""

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.advantages * (tokens.logp - tokens.logp.detach()).exp()


class SequenceMaskedPPO(PPO):
    """PPO, without the tokens with A < 0 in rows whose mean of old_logp − logp exceeds δ"""

    paper = "arXiv 2512.02556"

    delta: float

    def terms(self, tokens: Tokens) -> Tensor:
        diverged = tokens.exceeds(tokens.row_mean(tokens.old_logp - tokens.logp), self.delta)
        return torch.where(diverged & (tokens.advantages < 0), 0.0, super().terms(tokens))


class MaskedCISPO(CISPO):
    """CISPO, without the tokens whose ratio left [1 − mask_low, 1 + mask_high] in A's direction"""

    mask_low: float
    mask_high: float

    def terms(self, tokens: Tokens) -> Tensor:
        kept = within_trust(tokens, importance_ratio(tokens), self.mask_low, self.mask_high)
        return super().terms(tokens) * kept


class SoftGate(SAPO):
    """SAPO: −f(r) · A, with f(r) = (4/τ) · sigmoid(τ(r − 1)) and τ chosen by the sign of A"""

    in_words = {
        ("gate", "detached_weight_on_logp"): "Multiplies A · logp by the detached gate f(r), "
        "so the gradient has f(r) for r · f′(r) and does not fade as the ratio grows"
    }

    gate: Literal["objective", "detached_weight_on_logp"] = "objective"

    def terms(self, tokens: Tokens) -> Tensor:
        objective = super().terms(tokens)
        return objective if self.gate == "objective" else objective.detach() * tokens.logp


class OPMD(TokenLoss):
    """−A · logp / (1 + τ)"""

    paper = "arXiv 2505.17826"

    tau: float

    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.advantages * tokens.logp / (1 + self.tau)


class TOPR(TokenLoss):
    """−stopgrad(α) · A · logp, with α = min(π(y)/π_old(y), 1) if A ≤ threshold, and otherwise 1"""

    paper = "arXiv 2503.14286"
    row_advantages = True
    signed = ("threshold",)
    in_words = {("ratio_of", "token"): "Tapers each token by its own ratio, not by the sequence's"}

    threshold: float = 0.0
    ratio_of: Literal["sequence", "token"] = "sequence"

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio = tokens.logp - tokens.old_logp
        if self.ratio_of == "sequence":
            log_ratio = tokens.row_sum(log_ratio)
        taper = torch.where(tokens.advantages > self.threshold, 1.0, log_ratio.clamp(max=0).exp())
        return -tokens.stop_gradient(taper) * tokens.advantages * tokens.logp


class SPPO(TokenLoss):
    """−A · log clip(r, 1/(1 + ε), 1 + ε)"""

    paper = "arXiv 2108.05828"
    in_words = {
        (
            "outside_range",
            "zero",
        ): "Gives a clipped token the value 0, not the clip's; the gradient agrees"
    }

    epsilon: float
    outside_range: Literal["clipped", "zero"] = "clipped"
    """What a token beyond the range adds to the value. It has no gradient either way."""

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio, bound = tokens.logp - tokens.old_logp, math.log1p(self.epsilon)
        if self.outside_range == "clipped":
            return -tokens.advantages * tokens.clip(log_ratio, -bound, bound)
        outside = tokens.exceeds(log_ratio, bound) | tokens.exceeds(-log_ratio, bound)
        return -tokens.advantages * log_ratio * ~outside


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


class RatioWeightedK3(TokenLoss):
    """r · (exp(−d) + d − 1), with d = logp − ref_logp: k3, unbiased under the old policy"""

    paper = "arXiv 2512.02556"

    ratio_cap: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        d = tokens.logp - tokens.ref_logp
        return tokens.clip(importance_ratio(tokens), None, self.ratio_cap) * ((-d).expm1() + d)

    def __call__(self, tokens: Tokens) -> Expected:
        terms = self.terms(tokens)
        result = self.aggregated(tokens, terms)
        # The gradient, r · d, is what remains when two parts of the term's own size cancel. And k3
        # near 0 is a difference of numbers near 1, whose rounding r multiplies.
        ratio = importance_ratio(tokens).detach().clamp(max=self.ratio_cap or math.inf)
        weights = tokens.weights(self.aggregation, self.empty_rows)
        rounding = self.aggregated(tokens, TERM_FLOOR**2 * ratio).value
        spread = 1 + TERM_FLOOR * (terms.detach() + ratio)
        return replace(result, scale=result.scale + rounding, weights=weights * spread)

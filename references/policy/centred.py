"""A policy gradient from which the expected score under the sampler is taken."""

import math
from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Expected, Tokens


class CentredScore(TokenLoss):
    """−A · (w · log p(token) − Σ q · w · log p over all words), with no gradient through q or w

    q is the sampler's on its `top` likeliest words, and on the others p scaled to what is left.
    w is 1, or with a band the ratio p / q, which is clamped or dropped outside it.
    """

    paper = "arXiv 2609.20807, as Liger's docstring states it"
    family = "logits"

    top: int
    centred: bool = True
    temperature: float = 1.0
    least_tail: float = 0.0
    low: float | None = None
    high: float | None = None
    outside: Literal["drop", "clamp"] = "drop"
    dual_clip: float | None = None
    """With it the band is PPO's: up to `high` where A > 0, and else from `low` up to this."""

    def weight(self, tokens: Tokens, ratio: Tensor) -> Tensor:
        if self.low is None and self.high is None:
            return torch.ones_like(ratio)
        low, high = self.low or 0.0, self.high or math.inf
        for edge in filter(None, (self.low, self.high, self.dual_clip)):
            tokens.kink(ratio, edge, jumps=True)
        inside = (low <= ratio) & (ratio <= high)
        if self.dual_clip:
            is_good = tokens.advantages[:, None] > 0
            inside = torch.where(is_good, ratio <= high, (low <= ratio) & (ratio <= self.dual_clip))
        return ratio.where(inside, ratio.clamp(low, high) * (self.outside == "clamp"))

    def sampler(self, tokens: Tokens) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """log p, the true q, which words are its likeliest, and q / p on the others."""
        logp, q = (tokens.logits / self.temperature).log_softmax(-1), tokens.ref_logits.softmax(-1)
        is_top = q >= q.topk(self.top).values[:, -1:]
        own, its = ((x * ~is_top).sum(-1, keepdim=True) for x in (logp.detach().exp(), q))
        return logp, q, is_top, its / own.clamp(min=self.least_tail)

    def terms(self, tokens: Tokens) -> Tensor:
        logp, q, is_top, scale = self.sampler(tokens)
        p, token = tokens.stop_gradient(logp.exp()), tokens.token_ids[:, None]
        score = (self.weight(tokens, (p / q).gather(1, token)) * logp.gather(1, token))[:, 0]
        if self.centred:
            known = q.where(is_top, scale * p)
            score = score - (known * self.weight(tokens, p / known) * logp).sum(-1)
        return -tokens.advantages * score

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        size = (1 + 0.1 * self.sampler(tokens)[3][:, 0]) * (1 + tokens.advantages.abs())
        return result.widened((tokens.weights(self.aggregation) * size).sum(), size)

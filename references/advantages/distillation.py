"""Advantages that pull a student (old_logp) towards a teacher (ref_logp), on its own tokens."""

import math
from typing import Literal

import torch

from rlparity.references.core.reference import Expression
from rlparity.references.core.tokens import TERM_FLOOR, Expected, Tokens, by_token


class ReverseKLAdvantage(Expression):
    """coefficient · (t − s), with s and t the student's and the teacher's log-probs"""

    paper = "Lu 2025, On-Policy Distillation"

    coefficient: float = 1.0

    def formula(self, tokens: Tokens) -> Expected:
        return by_token(self.coefficient * (tokens.ref_logp - tokens.old_logp).detach())

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        return result.widened(self.coefficient * TERM_FLOOR)


class JSDAdvantage(Expression):
    """−coefficient · (β · w · (t − m) + (1 − β) · (s − m)), with m = log(β·eᵗ + (1 − β)·eˢ)

    At β = 0 and β = 1 the bracket is s − t and w · (t − s): the two KLs.
    """

    paper = "arXiv 2306.13649"
    independent = False

    beta: float
    coefficient: float = 1.0
    temperature: float = 1.0
    """Divides both log-probs."""
    teacher_term: Literal["importance_weighted", "unweighted"] = "importance_weighted"
    """Only with w = exp(t − s) do the student's samples average to the divergence; else w = 1."""

    def formula(self, tokens: Tokens) -> Expected:
        s, t = (logp.detach() / self.temperature for logp in (tokens.old_logp, tokens.ref_logp))
        w = (t - s).exp() if self.teacher_term == "importance_weighted" else torch.ones_like(s)
        if self.beta in (0, 1):
            divergence = w * (t - s) if self.beta else s - t
        else:
            m = torch.logaddexp(t + math.log(self.beta), s + math.log1p(-self.beta))
            divergence = self.beta * w * (t - m) + (1 - self.beta) * (s - m)
        return by_token(-self.coefficient * divergence)

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        size = (tokens.old_logp.abs() + tokens.ref_logp.abs()).detach() / self.temperature
        return result.widened(self.coefficient * TERM_FLOOR * (1 + size))

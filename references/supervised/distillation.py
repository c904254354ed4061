"""Losses between a student's and a teacher's whole distributions (`logits` and `ref_logits`)."""

import math

from torch import Tensor

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


def _kl(first: Tensor, second: Tensor) -> Tensor:
    return (first.exp() * (first - second)).sum(-1)


class GeneralisedJSD(TokenLoss):
    """β · KL(teacher ‖ m) + (1 − β) · KL(student ‖ m), with m = β · teacher + (1 − β) · student

    At β = 0 it is KL(teacher ‖ student), and at β = 1 it is KL(student ‖ teacher).
    """

    paper = "arXiv 2306.13649"
    family = "logits"

    beta: float
    temperature: float = 1.0

    def terms(self, tokens: Tokens) -> Tensor:
        both = tokens.logits, tokens.ref_logits
        student, teacher = ((each / self.temperature).log_softmax(-1) for each in both)
        if self.beta in (0, 1):
            return _kl(student, teacher) if self.beta else _kl(teacher, student)
        mixture = (teacher + math.log(self.beta)).logaddexp(student + math.log1p(-self.beta))
        return self.beta * _kl(teacher, mixture) + (1 - self.beta) * _kl(student, mixture)

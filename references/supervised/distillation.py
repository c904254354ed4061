"""Losses between a student's and a teacher's whole distributions (`logits` and `ref_logits`)."""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens

_NO_PROBABILITY = -1e4
"""A log-prob whose exp is 0. Unlike −inf, it makes no NaN."""


def _kl(first: Tensor, second: Tensor) -> Tensor:
    return (first.exp() * (first - second)).sum(-1)


def _likeliest(tokens: Tokens, logits: Tensor, count: int) -> Tensor:
    if count >= logits.shape[-1]:
        return torch.ones_like(logits, dtype=torch.bool)
    best = logits.topk(count + 1).values
    tokens.kink(best[:, -2] - best[:, -1], 0.0, jumps=True)
    return logits > best[:, -1:]


class GeneralisedJSD(TokenLoss):
    """β · KL(teacher ‖ m) + (1 − β) · KL(student ‖ m), with m = β · teacher + (1 − β) · student

    At β = 0 it is KL(teacher ‖ student), and at β = 1 it is KL(student ‖ teacher).
    """

    paper = "arXiv 2306.13649"
    family = "logits"

    beta: float
    temperature: float = 1.0

    def distributions(self, tokens: Tokens) -> list[Tensor]:
        """The student's and the teacher's log-probs."""
        both = tokens.logits, tokens.ref_logits
        return [(each / self.temperature).log_softmax(-1) for each in both]

    def terms(self, tokens: Tokens) -> Tensor:
        student, teacher = self.distributions(tokens)
        if self.beta in (0, 1):
            return _kl(student, teacher) if self.beta else _kl(teacher, student)
        mixture = (teacher + math.log(self.beta)).logaddexp(student + math.log1p(-self.beta))
        return self.beta * _kl(teacher, mixture) + (1 - self.beta) * _kl(student, mixture)


class SparseJSD(GeneralisedJSD):
    """The generalised JSD on a few words: the teacher's likeliest, and the sampled one

    The teacher's count unless β = 1, and the sampled one unless β = 0. With `tail`, all other words
    are one more outcome; without, the few are renormalised.
    """

    top: int = 1
    tail: bool = True

    def kept(self, tokens: Tokens) -> Tensor:
        sampled = one_hot(tokens.token_ids, tokens.logits.shape[-1]).bool()
        likeliest = _likeliest(tokens, tokens.ref_logits, self.top)
        return (likeliest & (self.beta < 1)) | (sampled & (self.beta > 0))

    def distributions(self, tokens: Tokens) -> list[Tensor]:
        kept = self.kept(tokens)
        return [self._on(kept, each) for each in super().distributions(tokens)]

    def _on(self, kept: Tensor, logp: Tensor) -> Tensor:
        few = logp.where(kept, _NO_PROBABILITY)
        others = logp.where(~kept, _NO_PROBABILITY).logsumexp(-1, keepdim=True)
        return torch.cat([few, others], -1) if self.tail else few.log_softmax(-1)


class TopJSD(SparseJSD):
    """The generalised JSD on the likeliest words of the student, of the teacher, or of either"""

    whose: Literal["student", "teacher", "either"]

    def kept(self, tokens: Tokens) -> Tensor:
        models = {"student": [tokens.logits], "teacher": [tokens.ref_logits]}
        chosen = models.get(self.whose, [tokens.logits, tokens.ref_logits])
        return torch.stack([_likeliest(tokens, each, self.top) for each in chosen]).any(0)


class TruncatedKL(TokenLoss):
    """clip(Σ teacher · log(teacher / student) over the teacher's likeliest words, 0, cap)

    Each log-prob is first raised to `least_logp`.
    """

    family = "logits"
    signed = ("least_logp",)
    independent = False

    top: int
    least_logp: float | None = None
    cap: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        student, teacher = tokens.logits.log_softmax(-1), tokens.ref_logits.log_softmax(-1)
        kept = _likeliest(tokens, tokens.ref_logits, self.top)
        if (least := self.least_logp) is not None:
            tokens.kink((student - least).abs().where(kept, math.inf).amin(-1), 0.0)
            student, teacher = student.clamp(min=least), teacher.clamp(min=least)
        return tokens.clip(_kl(teacher.where(kept, _NO_PROBABILITY), student), 0.0, self.cap)


class TotalVariation(TokenLoss):
    """½ · Σ |student − teacher| over the words"""

    family = "logits"

    def terms(self, tokens: Tokens) -> Tensor:
        return (tokens.logits.softmax(-1) - tokens.ref_logits.softmax(-1)).abs().sum(-1) / 2


class SortedDistance(TokenLoss):
    """Σ |student − teacher| over the ranks, with each one's words sorted by their probability"""

    paper = "Universal Logit Distillation, arXiv 2402.12030"
    family = "logits"

    student_temperature: float = 1.0
    teacher_temperature: float = 1.0

    def terms(self, tokens: Tokens) -> Tensor:
        student = (tokens.logits / self.student_temperature).log_softmax(-1).sort().values
        teacher = (tokens.ref_logits / self.teacher_temperature).log_softmax(-1).sort().values
        gap = student - teacher
        # Two neighbours that change places change their slopes only if the signs differ.
        apart = student.diff().where(gap.sign().diff() != 0, math.inf)
        tokens.kink(torch.cat([gap.abs(), apart], -1).amin(-1), 0.0)
        return (student.exp() - teacher.exp()).abs().sum(-1)


class CosineDistance(TokenLoss):
    """1 − the cosine between the student's logits and the teacher's"""

    family = "logits"

    def terms(self, tokens: Tokens) -> Tensor:
        return 1 - torch.cosine_similarity(tokens.logits, tokens.ref_logits, dim=-1)

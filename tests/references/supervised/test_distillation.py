from math import log

import pytest
from reference_cases import value

from rlparity.references.supervised.distillation import GeneralisedJSD, SparseJSD

STUDENT, TEACHER = (0.5, 0.5), (0.9, 0.1)
MIXED = (0.425, 0.175, 0.4)
TOKEN = {"logits": [[[3.0, 3.0]]], "ref_logits": [[[log(9), 0.0]]]}


def kl(first, second):
    return sum(p * log(p / q) for p, q in zip(first, second, strict=True))


@pytest.mark.parametrize(
    ("beta", "expected"),
    [
        (0.0, kl(TEACHER, STUDENT)),
        (1.0, kl(STUDENT, TEACHER)),
        (0.25, 0.25 * kl(TEACHER, (0.6, 0.4)) + 0.75 * kl(STUDENT, (0.6, 0.4))),
    ],
)
def test_beta_is_the_teachers_share_of_the_mixture(beta, expected):
    loss = GeneralisedJSD(beta=beta, aggregation="token_mean")
    assert value(loss, TOKEN) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ({"beta": 1.0}, kl((0.25, 0.75), (0.1, 0.9))),
        ({"beta": 0.0}, kl((0.6, 0.4), (0.25, 0.75))),
        ({"beta": 0.0, "top": 2, "tail": False}, kl((0.75, 0.25), (0.5, 0.5))),
        (
            {"beta": 0.5},
            (kl((0.6, 0.1, 0.3), MIXED) + kl((0.25, 0.25, 0.5), MIXED)) / 2,
        ),
    ],
)
def test_a_sparse_divergence_keeps_the_teachers_likeliest_and_the_sampled_word(shape, expected):
    teacher = [[[log(p) for p in (0.6, 0.2, 0.1, 0.1)]]]
    case = {"logits": [[[0.0] * 4]], "ref_logits": teacher, "token_ids": [3]}
    assert value(SparseJSD(**shape, aggregation="token_mean"), case) == pytest.approx(expected)

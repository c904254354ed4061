from math import log

import pytest
from reference_cases import value

from rlparity.references.supervised.distillation import GeneralisedJSD

STUDENT, TEACHER = (0.5, 0.5), (0.9, 0.1)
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

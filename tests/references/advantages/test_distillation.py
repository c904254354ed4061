import math

import pytest
from reference_cases import value

from rlparity.references.advantages.distillation import JSDAdvantage, ReverseKLAdvantage

STUDENT, TEACHER = [0.8, 0.2], [0.4, 0.6]
EVERY_TOKEN = {
    "old_logp": [list(map(math.log, STUDENT))],
    "ref_logp": [list(map(math.log, TEACHER))],
}


def kl(first, second):
    return sum(p * math.log(p / q) for p, q in zip(first, second, strict=True))


def under_the_student(reference):
    return sum(p * x for p, x in zip(STUDENT, value(reference, EVERY_TOKEN), strict=True))


def test_the_reverse_kl_advantage_averages_to_minus_the_kl():
    mean = under_the_student(ReverseKLAdvantage(coefficient=2.0))
    assert mean == pytest.approx(-2 * kl(STUDENT, TEACHER))


@pytest.mark.parametrize(
    ("beta", "divergence"),
    [
        (0, kl(STUDENT, TEACHER)),
        (1, kl(TEACHER, STUDENT)),
        (0.25, 0.25 * kl(TEACHER, [0.7, 0.3]) + 0.75 * kl(STUDENT, [0.7, 0.3])),
    ],
)
def test_the_weighted_jsd_advantage_averages_to_minus_the_divergence(beta, divergence):
    assert under_the_student(JSDAdvantage(beta=beta)) == pytest.approx(-divergence)


def test_without_the_weight_it_is_the_log_of_the_arithmetic_over_the_geometric_mean():
    unweighted = JSDAdvantage(beta=0.5, teacher_term="unweighted")
    expected = [math.log(0.6 / math.sqrt(0.32)), math.log(0.4 / math.sqrt(0.12))]
    assert value(unweighted, EVERY_TOKEN) == pytest.approx(expected)


def test_the_temperature_divides_both_log_probs():
    case = {"old_logp": [[-1.0]], "ref_logp": [[-5.0]]}
    assert value(JSDAdvantage(beta=0, temperature=2.0), case) == pytest.approx([-2])

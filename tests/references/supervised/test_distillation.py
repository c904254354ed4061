from math import log

import pytest
from reference_cases import value

from rlparity.references.supervised.distillation import (
    CosineDistance,
    GeneralisedJSD,
    SortedDistance,
    SparseJSD,
    TopJSD,
    TotalVariation,
    TruncatedKL,
)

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


THREE_WORDS = {
    "logits": [[[log(p) for p in (0.5, 0.3, 0.2)]]],
    "ref_logits": [[[log(p) for p in (0.1, 0.2, 0.7)]]],
}


@pytest.mark.parametrize(
    ("whose", "tail", "expected"),
    [
        ("student", True, kl((0.1, 0.9), (0.5, 0.5))),
        ("teacher", True, kl((0.7, 0.3), (0.2, 0.8))),
        ("either", False, kl((1 / 8, 7 / 8), (5 / 7, 2 / 7))),
    ],
)
def test_the_likeliest_words_may_be_either_models(whose, tail, expected):
    loss = TopJSD(beta=0.0, whose=whose, tail=tail, aggregation="token_mean")
    assert value(loss, THREE_WORDS) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, 0.7 * log(3.5) + 0.2 * log(2 / 3)),
        ({"least_logp": log(0.3)}, 0.7 * log(7 / 3)),
        ({"cap": 0.1}, 0.1),
    ],
)
def test_a_truncated_kl_is_not_renormalised(limits, expected):
    loss = TruncatedKL(top=2, **limits, aggregation="token_mean")
    assert value(loss, THREE_WORDS) == pytest.approx(expected)


def test_total_variation_is_the_mass_that_must_move():
    assert value(TotalVariation(aggregation="token_mean"), THREE_WORDS) == pytest.approx(0.5)


def test_the_sorted_distance_compares_ranks_and_not_words():
    def distance(student, teacher, **temperatures):
        case = {"logits": [[list(map(log, student))]], "ref_logits": [[list(map(log, teacher))]]}
        return value(SortedDistance(aggregation="token_mean", **temperatures), case)

    assert distance([0.1, 0.6, 0.3], [0.7, 0.2, 0.1]) == pytest.approx(0.1 + 0.1)
    assert distance([0.2, 0.8], [0.5, 0.5], student_temperature=2.0) == pytest.approx(1 / 3)
    assert distance([0.5, 0.5], [0.2, 0.8], teacher_temperature=2.0) == pytest.approx(1 / 3)


def test_the_cosine_is_of_the_logits_themselves():
    assert value(CosineDistance(aggregation="token_mean"), TOKEN) == pytest.approx(1 - 0.5**0.5)

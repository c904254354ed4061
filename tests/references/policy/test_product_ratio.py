from math import exp

import pytest
from reference_cases import finite_differences, gradient, random_case, value, with_ratios

from rlparity.references.policy.product_ratio import VESPO, SequencePPO

CLIPS = {"clip_low": 0.2, "clip_high": 0.2}


def test_sequence_ppo_clips_the_product_of_the_ratios():
    case = with_ratios([[1.1, 1.1], [1.1, 1.1]], [1.0, -1.0])
    assert value(SequencePPO(**CLIPS), case) == pytest.approx((-1.2 + 1.21) / 2)
    assert gradient(SequencePPO(**CLIPS), case) == pytest.approx([0, 0, 0.605, 0.605])


def test_sequence_ppo_agrees_with_finite_differences():
    case, reference = random_case(row_advantages=True), SequencePPO(**CLIPS)
    assert gradient(reference, case) == pytest.approx(finite_differences(reference, case), abs=1e-7)


def test_a_clipped_row_whose_product_overflows_has_no_gradient():
    assert gradient(SequencePPO(**CLIPS), with_ratios([[1e200] * 2], [1.0])) == [0, 0]


def test_vespo_weighs_reinforce_by_the_sign_of_the_advantage():
    reference = VESPO(
        k_positive=2, lambda_positive=3, k_negative=3, lambda_negative=2, aggregation="token_sum"
    )
    case = with_ratios([[4.0, 0.5], [2.0], [1.0]], [1.0, -1.0, 1.0])
    assert gradient(reference, case) == pytest.approx([-4 * exp(-3)] * 2 + [8 * exp(-2), -1])


def test_vespos_floor_bounds_the_ratio_of_the_whole_row():
    signs = {"k_positive": 1, "lambda_positive": 0, "k_negative": 1, "lambda_negative": 0}
    reference = VESPO(**signs, least_ratio=0.1, aggregation="token_sum")
    assert gradient(reference, with_ratios([[0.2, 0.2]], [1.0])) == pytest.approx([-0.1, -0.1])

from dataclasses import replace
from math import log

import pytest
from reference_cases import finite_differences, gradient, random_case, value, with_ratios

from rlparity.references import BehaviourCloning
from rlparity.references.gated import ProbabilityGated, RatioGated, WeightedComponent

# The probability falls by 0.3, stays within 0.1, and rises by 0.3.
MOVES = {
    "logp": [[log(0.3), log(0.5), log(0.6)]],
    "old_logp": [[log(0.6), log(0.4), log(0.3)]],
    "ref_logp": [[log(0.3) - 1, log(0.5) - 1, log(0.6) - 1]],
    "advantages": [[1.0, 1.0, 1.0]],
}
GATED = ProbabilityGated(mask_low=0.2, mask_high=0.2, aggregation="per_token")
BOUNDED = RatioGated(
    token_low=0.5,
    token_high=2.0,
    geometric_low=0.0,
    geometric_high=100.0,
    row_low=0.0,
    row_high=100.0,
    aggregation="token_sum",
)


def test_the_gate_closes_on_both_sides_or_on_one():
    assert value(GATED, MOVES) == pytest.approx([0, -1.25, 0])
    assert value(replace(GATED, mask_high=None), MOVES) == pytest.approx([0, -1.25, -2])
    assert value(replace(GATED, gate="by_advantage"), MOVES) == pytest.approx([-0.5, -1.25, 0])


def test_a_gated_token_keeps_its_squared_log_ratio():
    assert value(replace(GATED, kl_tau=1.0), MOVES)[0] == pytest.approx(log(2) ** 2)


def test_the_teachers_log_ratio_is_a_signal_without_gradient():
    taught = replace(GATED, adv_tau=0.0, teacher_tau=2.0)
    assert value(taught, MOVES) == pytest.approx([0, 2.5, 0])
    assert gradient(taught, MOVES) == pytest.approx([0, 2.5, 0])


def test_probability_gated_matches_finite_differences():
    reference, case = replace(GATED, mask_low=0.05, kl_tau=0.3), random_case()
    assert gradient(reference, case) == pytest.approx(finite_differences(reference, case), abs=1e-7)


def test_ratio_gated_weighs_the_log_prob_by_a_constant():
    case = with_ratios([[0.4, 1.5, 3.0]], [2.0], logp=-2.0)
    assert value(BOUNDED, case) == pytest.approx(6.0)
    assert gradient(BOUNDED, case) == pytest.approx([0, -3.0, 0])
    assert gradient(replace(BOUNDED, kl_tau=1.0), case)[1] == pytest.approx(-1.5 * (2 - log(1.5)))


def test_a_row_is_dropped_by_one_token_or_by_its_geometric_mean():
    case = with_ratios([[1.0, 1.8], [1.4, 1.4]], [1.0, 1.0])
    assert gradient(replace(BOUNDED, row_high=1.5), case) == pytest.approx([0, 0, -1.4, -1.4])
    assert gradient(replace(BOUNDED, geometric_high=1.38), case) == pytest.approx([-1, -1.8, 0, 0])
    assert gradient(replace(BOUNDED, row_ratio_cap=1.9), case) == pytest.approx(
        [-1.8, -1.8, -1.9, -1.9]
    )


def test_a_token_of_weight_zero_leaves_its_components_denominator():
    case = {"logp": [[-1.0, -7.0], [-2.0]], "share": [[0.5, 0.0], [2.0]]}
    reference = WeightedComponent(inner=BehaviourCloning(aggregation="token_mean"), weights="share")
    assert value(reference, case) == pytest.approx(4.5 / 2)
    assert gradient(reference, case) == pytest.approx([-0.25, 0, -1])

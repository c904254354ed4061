from dataclasses import replace
from math import log

import pytest
from reference_cases import gradient, value, with_ratios

from rlparity.references.policy.taught import RatioGated

BOUNDED = RatioGated(
    token_low=0.5,
    token_high=2.0,
    geometric_low=0.0,
    geometric_high=100.0,
    row_low=0.0,
    row_high=100.0,
    aggregation="token_sum",
)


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

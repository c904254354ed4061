from dataclasses import replace
from math import log

import pytest
from reference_cases import gradient, value, with_ratios

from rlparity.references.policy.taught import (
    Demonstrated,
    RatioGated,
    SampledDistillation,
    SelfDistillationWeight,
)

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


@pytest.mark.parametrize(("bonus", "expected"), [(0.0, [-3.0, 1.0]), (1.0, [-6.0, 1.25])])
def test_sampled_distillation_weighs_a_token_by_the_gap_that_is_still_to_come(bonus, expected):
    case = {"logp": [[-4.0, -1.0]], "ref_logp": [[-1.0, -2.0]]}
    loss = SampledDistillation(early_bonus=bonus, aggregation="token_sum")
    assert gradient(loss, case) == pytest.approx(expected)


@pytest.mark.parametrize(("own", "expected"), [(False, [0, 1, 0, 0]), (True, [1, 1, 0, 0])])
def test_a_row_has_a_demonstration_only_from_its_own_group(own, expected):
    case = {"rewards": [1.0, 0.0, 0.0, 0.5], "group": [0, 0, 1, 1]}
    assert value(Demonstrated(success=1.0, own=own), case) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, [1, 1]), ({"cap": 2.0}, [0.5, 2]), ({"cap": 2.0, "gated": True}, [0, 2])],
)
def test_self_distillation_is_weighed_by_a_capped_ratio(fields, expected):
    case = with_ratios([[0.5], [3.0]], [0.0, 0.0]) | {"demonstrated": [[0.0], [1.0]]}
    assert value(SelfDistillationWeight(**fields), case) == pytest.approx(expected)

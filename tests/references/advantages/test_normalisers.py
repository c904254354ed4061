import math

import pytest
from reference_cases import value

from rlparity.references import DiscountedReturn, GRPOAdvantage, RLOOAdvantage, Whitened
from rlparity.references.advantages.baselines import BatchCentredReward
from rlparity.references.advantages.normalisers import (
    RowStandardised,
    SkippingFlatGroups,
    StandardisedRows,
)

CASE = {"rewards": [1.0, 5.0, 0.0], "group": [4, 9, 4]}
REWARDS = {"rewards": [1.0, 2.0, 6.0], "group": [0, 0, 1]}


@pytest.mark.parametrize(("threshold", "size"), [(0.7, 0.5), (0.71, 0)])
def test_groups_at_or_below_the_threshold_and_groups_of_one_are_skipped(threshold, size):
    inner = GRPOAdvantage(std=None, singleton="reward")
    skipping = SkippingFlatGroups(inner=inner, threshold=threshold)
    assert value(skipping, CASE) == pytest.approx([size, 0, -size])


@pytest.mark.parametrize(
    ("conventions", "std"),
    [
        ({"eps": 0.0}, 2),
        ({"eps": 0.0, "std": "population"}, math.sqrt(8 / 3)),
        ({"eps": 5.0}, 3),
        ({"eps": 5.0, "eps_on": "std"}, 7),
        ({"eps": 16.0, "eps_on": "variance_floor"}, 4),
    ],
)
def test_whitening_pools_the_tokens_of_all_rows(conventions, std):
    whitened = Whitened(inner=DiscountedReturn(gamma=0.0), **conventions)
    assert value(whitened, {"token_rewards": [[1.0, 3.0], [5.0]]}) == pytest.approx(
        [-2 / std, 0, 2 / std]
    )


def test_whitening_counts_the_advantage_of_a_row_once_for_each_token():
    case = {"logp": [[0.0] * 3, [0.0]], "rewards": [1.0, 0.0], "group": [0, 0]}
    assert value(Whitened(inner=RLOOAdvantage()), case) == pytest.approx([0.5, 0.5, 0.5, -1.5])


def test_rows_are_standardised_apart_and_a_constant_row_gives_zero():
    case = {"values": [[1.0, 5.0], [7.0, 7.0]]}
    assert value(RowStandardised(eps=1e-8), case) == pytest.approx([-1, 1, 0, 0])


def test_standardised_rows_use_the_sample_std():
    reference = StandardisedRows(inner=BatchCentredReward(), eps=0.5)
    assert value(reference, REWARDS) == pytest.approx([x / (7**0.5 + 0.5) for x in (-2, -1, 3)])

import math

import pytest
from reference_cases import gradient, value

from rlparity.references.preference.reward_model import (
    BradleyTerry,
    ByAMargin,
    SquaredScores,
    UncentredScores,
)

PAIRS = {"scores": [[math.log(3)], [0.0], [1.0], [1.0]]}


def test_bradley_terry_is_the_log_loss_of_the_preference():
    first, second = -math.log(3 / 4), math.log(2)
    assert value(BradleyTerry(), PAIRS) == pytest.approx((first + second) / 2)
    assert value(BradleyTerry(reduction="none"), PAIRS) == pytest.approx(
        [first, first, second, second]
    )
    assert gradient(BradleyTerry(reduction="sum"), PAIRS, "scores") == pytest.approx(
        [-0.25, 0.25, -0.5, 0.5]
    )


def test_a_margin_is_taken_from_the_lead_of_the_chosen_row():
    with_margins = PAIRS | {"rewards": [math.log(3), 9.0, 0.0, 9.0]}
    assert value(ByAMargin(), with_margins) == pytest.approx(math.log(2))


def test_only_a_pair_that_does_not_sum_to_0_is_uncentred():
    assert value(UncentredScores(), {"scores": [[2.0], [-2.0], [1.0], [2.0]]}) == 9 / 2


def test_squared_scores_are_averaged_over_pairs():
    assert value(SquaredScores(), PAIRS) == pytest.approx((math.log(3) ** 2 + 2) / 2)

import math
import statistics

import pytest
from reference_cases import value

from rlparity.references import GRPOAdvantage, RLOOAdvantage

INTERLEAVED = {"rewards": [1.0, 10.0, 2.0, 14.0, 3.0], "group": [7, -2, 7, -2, 7]}
WITH_SINGLETON = {"rewards": [5.0, 0.0, 2.0], "group": [1, 0, 0]}


@pytest.mark.parametrize(
    ("conventions", "of_three", "of_two"),
    [
        ({"std": None}, 1, 1),
        ({"std": "sample"}, 1, math.sqrt(8)),
        ({"std": "population"}, math.sqrt(2 / 3), 2),
        ({"std": "sample", "eps": 2.0}, 3, math.sqrt(8) + 2),
        ({"std": "sample", "eps": 1.0, "eps_on": "variance"}, math.sqrt(2), 3),
        ({"std": "sample", "eps": 2.0, "eps_on": "std_floor"}, 2, math.sqrt(8)),
        ({"std": "sample", "std_over": "batch"}, *[statistics.stdev(INTERLEAVED["rewards"])] * 2),
    ],
)
def test_grpo_centres_within_groups_and_divides_by_convention(conventions, of_three, of_two):
    expected = [-1 / of_three, -2 / of_two, 0, 2 / of_two, 1 / of_three]
    assert value(GRPOAdvantage(**conventions), INTERLEAVED) == pytest.approx(expected)


def test_rloo_subtracts_the_mean_of_the_others():
    assert value(RLOOAdvantage(), INTERLEAVED) == pytest.approx([-1.5, -4, 0, 4, 1.5])


@pytest.mark.parametrize(("singleton", "alone"), [("zero", 0), ("reward", 5)])
def test_what_a_group_of_one_gets_is_a_convention(singleton, alone):
    grpo = GRPOAdvantage(std="population", singleton=singleton)
    assert value(grpo, WITH_SINGLETON) == pytest.approx([alone, -1, 1])
    assert value(RLOOAdvantage(singleton=singleton), WITH_SINGLETON) == pytest.approx(
        [alone, -2, 2]
    )


@pytest.mark.parametrize("reference", [GRPOAdvantage(std="sample"), RLOOAdvantage()], ids=repr)
def test_equal_rewards_get_exactly_zero(reference):
    assert value(reference, {"rewards": [0.95] * 7, "group": [3] * 7}) == [0] * 7

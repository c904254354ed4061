import math
import statistics

import pytest
from reference_cases import value

from rlparity.references import GRPOAdvantage, RLOOAdvantage
from rlparity.references.advantages.group_relative import (
    DecoupledAdvantage,
    GPGAdvantage,
    MaxRLAdvantage,
    PassAtKAdvantage,
    RankPenalised,
)

INTERLEAVED = {"rewards": [1.0, 10.0, 2.0, 14.0, 3.0], "group": [7, -2, 7, -2, 7]}
WITH_SINGLETON = {"rewards": [5.0, 0.0, 2.0], "group": [1, 0, 0]}


def test_the_rank_penalty_favours_the_less_likely_of_equal_rewards():
    case = {"old_logp": [[-1.0] * 4, [-3.0], [-2.0]], "rewards": [1.0] * 3, "group": [0] * 3}
    assert value(RankPenalised(beta=0.3), case) == pytest.approx([-1, 1, 0], abs=1e-9)


@pytest.mark.parametrize(("conventions", "lead"), [({}, 2), ({"std": "sample", "eps": 2.0}, 0.5)])
def test_pass_at_k_credits_only_a_sole_best(conventions, lead):
    case = {"rewards": [0.0, 4.0, 2.0, 1.0, 1.0, 0.0], "group": [0, 0, 0, 1, 1, 1]}
    assert value(PassAtKAdvantage(**conventions), case) == pytest.approx([0, lead, 0, 0, 0, 0])


def test_gpg_makes_up_for_groups_of_equal_rewards():
    case = {"rewards": [1.0, 0.0, 1.0, 1.0], "group": [0, 0, 1, 1]}
    assert value(GPGAdvantage(), case) == pytest.approx([1, -1, 0, 0])


def test_decoupled_rewards_count_by_weight_and_not_by_size():
    case = {"rewards": [1.0, 0.0], "second_rewards": [0.0, 100.0], "group": [0, 0]}
    advantage = DecoupledAdvantage(each=GRPOAdvantage(std="population"), first_weight=3.0)
    assert value(advantage, case) == pytest.approx([2, -2])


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


def test_max_rl_weighs_a_success_by_the_inverse_pass_rate():
    case = {"rewards": [1.0, 0.0, 0.0, 0.0, 0.0, 0.0], "group": [1, 1, 1, 1, 2, 2]}
    assert value(MaxRLAdvantage(), case) == pytest.approx([3, -1, -1, -1, 0, 0])

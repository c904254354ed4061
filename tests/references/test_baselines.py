import math

import pytest
from reference_cases import value

from rlparity.references import GRPOAdvantage
from rlparity.references.baselines import (
    AsymREAdvantage,
    RankPenalised,
    Reward,
    SkippingFlatGroups,
    SoftBaselineAdvantage,
)

CASE = {"rewards": [1.0, 5.0, 0.0], "group": [4, 9, 4]}


def test_the_plain_reward_has_no_baseline():
    assert value(Reward(), CASE) == [1, 5, 0]


@pytest.mark.parametrize(("singleton", "alone"), [("shifted", 0.1), ("reward", 5)])
def test_a_negative_shift_raises_every_advantage(singleton, alone):
    asymre = AsymREAdvantage(shift=-0.1, singleton=singleton)
    assert value(asymre, CASE) == pytest.approx([0.6, alone, -0.4])


@pytest.mark.parametrize(
    ("tau", "baseline"), [(1.0, math.log((1 + math.e) / 2)), (1e6, 0.5), (1e-9, 1.0)]
)
def test_the_soft_baseline_lies_between_the_mean_and_the_best(tau, baseline):
    expected = [1 - baseline, 0, -baseline]
    assert value(SoftBaselineAdvantage(tau=tau), CASE) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("threshold", "size"), [(0.7, 0.5), (0.71, 0)])
def test_groups_at_or_below_the_threshold_and_groups_of_one_are_skipped(threshold, size):
    inner = GRPOAdvantage(std=None, singleton="reward")
    skipping = SkippingFlatGroups(inner=inner, threshold=threshold)
    assert value(skipping, CASE) == pytest.approx([size, 0, -size])


@pytest.mark.parametrize(
    ("reaches", "advantages"), [("rewards", [-1, 1, 0]), ("only_mean_and_std", [1, 1, 1])]
)
def test_the_rank_penalty_favours_the_less_likely_of_equal_rewards(reaches, advantages):
    case = {"old_logp": [[-1.0] * 4, [-3.0], [-2.0]], "rewards": [1.0] * 3, "group": [0] * 3}
    penalised = RankPenalised(beta=0.3, penalty_reaches=reaches)
    assert value(penalised, case) == pytest.approx(advantages, abs=1e-9)

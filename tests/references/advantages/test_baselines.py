import math

import pytest
from reference_cases import value

from rlparity.references.advantages.baselines import (
    AsymREAdvantage,
    BatchCentredReward,
    OPOAdvantage,
    OptimalTokenBaseline,
    ReMaxAdvantage,
    Reward,
    RunningBaselineAdvantage,
    SoftBaselineAdvantage,
)

CASE = {"rewards": [1.0, 5.0, 0.0], "group": [4, 9, 4]}
REWARDS = {"rewards": [1.0, 2.0, 6.0], "group": [0, 0, 1]}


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


def test_remax_subtracts_the_greedy_reward():
    case = {"rewards": [1.0, 0.0], "greedy_rewards": [0.25, 1.0]}
    assert value(ReMaxAdvantage(), case) == [0.75, -1]


@pytest.mark.parametrize(("singleton", "alone"), [("zero", 0), ("reward", 5)])
def test_opo_weights_the_baseline_by_length(singleton, alone):
    case = {"logp": [[0.0] * 3, [0.0], [0.0]], "rewards": [1.0, 5.0, 0.0], "group": [4, 9, 4]}
    assert value(OPOAdvantage(singleton=singleton), case) == pytest.approx([0.25, alone, -0.75])


@pytest.mark.parametrize(("alone", "tail", "other_group"), [("reward", 1, 7), ("zero", 0, 0)])
def test_the_token_baseline_weights_returns_by_accumulated_energy(alone, tail, other_group):
    # At p = 1/2 a token's energy is its Σπ². The first two rows accumulate 0.3, 0.6 and 0.5, 0.9.
    case = {
        "token_rewards": [[0.0, 0.0, 1.0], [0.0, 0.0], [7.0]],
        "old_logp": [[math.log(0.5)] * length for length in (3, 2, 1)],
        "sum_pi_squared": [[0.3, 0.3, 0.3], [0.5, 0.4], [0.3]],
        "group": [1, 1, 0],
    }
    expected = [1 - 3 / 8, 1 - 0.4, tail, -3 / 8, -0.4, other_group]
    assert value(OptimalTokenBaseline(alone=alone), case) == pytest.approx(expected)


def test_batch_centring_ignores_the_groups():
    assert value(BatchCentredReward(), REWARDS) == pytest.approx([-2, -1, 3])


def test_a_running_baseline_is_read_before_it_is_updated():
    case = {"rewards": [4.0, 9.0, 8.0, 0.0], "group": [1, 2, 1, 1]}
    # Group 1's baseline is 0, then 1, then 0.75 · 1 + 0.25 · 8.
    assert value(RunningBaselineAdvantage(decay=0.75), case) == pytest.approx([4, 9, 7, -2.75])
    assert value(RunningBaselineAdvantage(decay=0.0), case) == pytest.approx([4, 9, 4, -8])

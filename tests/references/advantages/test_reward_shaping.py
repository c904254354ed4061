import pytest
from reference_cases import value

from rlparity.references import DiscountedReturn, GRPOAdvantage
from rlparity.references.advantages.kl_in_reward import KLPenalisedReward
from rlparity.references.advantages.reward_shaping import OfShapedRewards, OfWeightedRewards
from rlparity.references.core.combinators import AgainstRollout

PENALISED = KLPenalisedReward(beta=0.5)
CASE = {
    "old_logp": [[-1.0, -2.0], [-1.0]],
    "rollout_logp": [[-3.0, -3.0], [-1.0]],
    "ref_logp": [[-3.0, -3.0], [-1.0]],
    "token_rewards": [[0.0, 4.0], [1.0]],
    "rewards": [4.0, 1.0],
    "group": [0, 0],
}


def test_an_outcome_is_the_sum_of_its_shaped_rewards():
    centred = OfShapedRewards(inner=GRPOAdvantage(std=None), rewards=PENALISED)
    assert value(centred, CASE) == pytest.approx([0.75, -0.75])


def test_a_return_adds_up_the_shaped_rewards_to_come():
    returns = OfShapedRewards(inner=DiscountedReturn(gamma=1.0), rewards=PENALISED)
    assert value(returns, CASE) == pytest.approx([2.5, 3.5, 1.0])
    assert value(AgainstRollout(inner=returns), CASE) == pytest.approx([4.0, 4.0, 1.0])


def test_two_rewards_are_weighted_and_summed_before_the_baseline():
    case = {"rewards": [1.0, 0.0], "second_rewards": [0.0, 8.0], "group": [0, 0]}
    summed = OfWeightedRewards(inner=GRPOAdvantage(std=None), first_weight=3.0, second_weight=0.25)
    assert value(summed, case) == pytest.approx([0.5, -0.5])

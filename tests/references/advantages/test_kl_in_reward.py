import math

import pytest
from reference_cases import value

from rlparity.references import DiscountedReturn, RLOOAdvantage
from rlparity.references.advantages.kl_in_reward import (
    KLPenalisedReward,
    RewardAtLastToken,
    SequenceKLPenalty,
)


@pytest.mark.parametrize(
    ("conventions", "estimate"),
    [({}, -2), ({"estimator": "k3"}, math.exp(2) - 3), ({"estimator": "k3", "cap": 4.0}, 4)],
)
def test_the_kl_penalty_is_taken_from_each_tokens_reward(conventions, estimate):
    case = {"token_rewards": [[1.0]], "old_logp": [[-3.0]], "ref_logp": [[-1.0]]}
    penalised = KLPenalisedReward(beta=0.5, **conventions)
    assert value(penalised, case) == pytest.approx([1 - estimate / 2])


def test_the_reward_is_clipped_before_the_kl_penalty():
    case = {
        "old_logp": [[-1.0, -1.0], [-1.0]],
        "ref_logp": [[-2.0, -3.0], [-1.0]],
        "rewards": [5.0, 0.0],
        "group": [0, 0],
    }
    reference = SequenceKLPenalty(inner=RLOOAdvantage(), beta=0.1, reward_clip=1.0)
    assert value(reference, case) == pytest.approx([0.7, -0.7])


def test_the_reward_lands_on_each_rows_last_token():
    case = {"kl": [[1.0, 2.0], [], [0.0]], "rewards": [20.0, 7.0, -1.0]}
    reference = RewardAtLastToken(inner=DiscountedReturn(gamma=0.5), kl_coef=0.1, reward_clip=10.0)
    assert value(reference, case) == pytest.approx([-0.1 + 0.5 * 9.8, 9.8, -1.0])

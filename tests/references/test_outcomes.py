import pytest
from reference_cases import value

from rlparity.references import DiscountedReturn, RLOOAdvantage
from rlparity.references.outcomes import (
    BatchCentredReward,
    Clipped,
    RewardAtLastToken,
    SequenceKLPenalty,
    StandardisedRows,
)

REWARDS = {"rewards": [1.0, 2.0, 6.0], "group": [0, 0, 1]}


def test_batch_centring_ignores_the_groups():
    assert value(BatchCentredReward(), REWARDS) == pytest.approx([-2, -1, 3])


def test_clipping_takes_either_bound_or_none():
    assert value(Clipped(inner=BatchCentredReward(), low=-1.5, high=2), REWARDS) == [-1.5, -1, 2]
    assert value(Clipped(inner=BatchCentredReward()), REWARDS) == pytest.approx([-2, -1, 3])


def test_standardised_rows_use_the_sample_std():
    reference = StandardisedRows(inner=BatchCentredReward(), eps=0.5)
    assert value(reference, REWARDS) == pytest.approx([x / (7**0.5 + 0.5) for x in (-2, -1, 3)])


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

import pytest
from reference_cases import value

from rlparity.references.advantages.shaping import (
    CostPenalisedAdvantage,
    LengthPenalisedAdvantage,
    LengthRescaledAdvantage,
    OverlongAdvantage,
)

SHORT_AND_LONG = {"logp": [[0.0], [0.0] * 3], "rewards": [1.0, 1.0], "group": [3, 3]}


def test_rescaling_favours_the_shorter_of_two_equal_rewards():
    # The rewards become 1/2 and 1/4.
    assert value(LengthRescaledAdvantage(alpha=2.0), SHORT_AND_LONG) == pytest.approx(
        [0.125, -0.125]
    )


def test_the_length_penalty_scales_with_the_pass_rate():
    case = SHORT_AND_LONG | {"rewards": [1.0, 0.0]}
    # The penalties are 0.05 and 0.15; multiplied by the reward, 0.05 and 0.
    plain = LengthPenalisedAdvantage(coefficient=1.0, max_length=10)
    gated = LengthPenalisedAdvantage(coefficient=1.0, max_length=10, times_reward=True)
    assert value(plain, case) == pytest.approx([0.55, -0.55])
    assert value(gated, case) == pytest.approx([0.475, -0.475])


def test_each_cost_is_relative_to_the_groups_largest():
    case = SHORT_AND_LONG | {"input_tokens": [10, 5], "turns": [1, 4]}
    reference = CostPenalisedAdvantage(output_weight=0.3, input_weight=0.2, turns_weight=0.4)
    # The penalties are 0.1 + 0.2 + 0.1 and 0.3 + 0.1 + 0.4.
    assert value(reference, case) == pytest.approx([0.2, -0.2])


def test_the_overlong_penalty_rises_within_its_buffer_and_no_further():
    case = {"logp": [[0.0] * n for n in (1, 2, 3, 4, 9)], "rewards": [0.0] * 5, "group": [0] * 5}
    # The penalties are 0, 0, 1, 2 and 2.
    advantages = value(OverlongAdvantage(max_length=4, buffer=2.0, factor=2.0), case)
    assert advantages == pytest.approx([1, 1, 0, -1, -1])

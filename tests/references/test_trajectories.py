import pytest
from reference_cases import value

from rlparity.references import GRPOAdvantage
from rlparity.references.trajectories import TrajectoryAdvantage

CASE = {"token_rewards": [[-1.0, -3.0], [7.0], [-5.0]], "group": [4, 9, 4]}


@pytest.mark.parametrize(
    ("row_return", "expected"),
    [
        (None, [2, 0, 0, -2]),
        ("sum", [0.5, 0.5, 0, -0.5]),
        ("mean", [1.5, 1.5, 0, -1.5]),
        ("max", [2, 2, 0, -2]),
    ],
)
def test_steps_or_returns_are_centred_within_their_group(row_return, expected):
    reference = TrajectoryAdvantage(inner=GRPOAdvantage(std=None), row_return=row_return)
    assert value(reference, CASE) == pytest.approx(expected)


def test_without_a_return_the_std_is_taken_over_steps():
    reference = TrajectoryAdvantage(inner=GRPOAdvantage(std="sample"), row_return=None)
    assert value(reference, CASE) == pytest.approx([1, 0, 0, -1])

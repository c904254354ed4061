import pytest
from reference_cases import value

from rlparity.references import GRPOAdvantage
from rlparity.references.advantages.multi_turn import GiGPO, StepWiseAdvantage, TrajectoryAdvantage

CENTRED = GRPOAdvantage(std=None)


# One task has a run of two steps, listed last step first, and a run of one. Another has one step.
STEPS = {
    "rewards": [4.0, 1.0, 2.0, 9.0],
    "group": [5, 5, 5, 6],
    "run": [0, 1, 0, 0],
    "turn": [7, 0, 3, 1],
    "state": [2, 1, 1, 1],
}
CASE = {"token_rewards": [[-1.0, -3.0], [7.0], [-5.0]], "group": [4, 9, 4]}


@pytest.mark.parametrize(("per_step", "shared"), [(False, 1.5), (True, 0.75)])
def test_every_step_gets_the_advantage_of_its_runs_last_reward(per_step, shared):
    step_wise = StepWiseAdvantage(inner=CENTRED, per_step=per_step)
    assert value(step_wise, STEPS) == pytest.approx([shared, -1.5, shared, 0])


@pytest.mark.parametrize(
    ("within", "among_steps"),
    [("group", [0, -1.5, 1.5, 0]), ("batch", [0, -11 / 3, -2 / 3, 13 / 3])],
)
def test_gigpo_adds_the_advantage_among_steps_in_the_same_state(within, among_steps):
    # The runs' totals are 6, 1 and 9; the steps' discounted returns are 4, 1, 4 and 9.
    among_runs = [2.5, -2.5, 2.5, 0]
    expected = [run + 2 * step for run, step in zip(among_runs, among_steps, strict=True)]
    gigpo = GiGPO(inner=CENTRED, omega=2.0, gamma=0.5, states_within=within)
    assert value(gigpo, STEPS) == pytest.approx(expected)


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

import pytest
from reference_cases import value

from rlparity.references import GRPOAdvantage
from rlparity.references.steps import GiGPO, StepWiseAdvantage

CENTRED = GRPOAdvantage(std=None)
# One task has a run of two steps, listed last step first, and a run of one. Another has one step.
STEPS = {
    "rewards": [4.0, 1.0, 2.0, 9.0],
    "group": [5, 5, 5, 6],
    "run": [0, 1, 0, 0],
    "turn": [7, 0, 3, 1],
    "state": [2, 1, 1, 1],
}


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

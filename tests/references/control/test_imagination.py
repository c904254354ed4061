import math

import pytest
from control_steps import LOG_DENSITY_AT_MEAN, MEAN, assert_trains_only, gradient, value

from rlparity.families.dreams import BINS, DREAMS
from rlparity.references.control.imagination import (
    DreamCritic,
    ImaginedReturn,
    NormalisedDream,
    ReplayCritic,
)

SUM = {"aggregation": "token_sum"}
HALVES = {"gamma": 0.5, "lam": 0.5}
# The state goes from 1 to 0.8 and 0.6. A reward is ten times the state, and a value twice it.
DREAM = {
    "observation": [[1.0], [9.0]],
    "actor": [[0.0], [0.0]],
    "noise": [[math.atanh(0.8)], [math.atanh(0.6)]],
    "dynamics": [[0.0, 1.0]],
    "reward_head": [[10.0]],
    "continue_head": [[0.0]],
}
LAST = 6 + 0.5 * 1.2
FIRST = 8 + 0.5 * (1.6 + LAST) / 2
STEPS = {"observation": [[1.0], [2.0]], "returns": [3.0, 6.0], "target_critic": [[1.0]]}


def test_the_return_of_a_step_takes_in_those_after_it():
    assert value(ImaginedReturn(**HALVES, **SUM), **DREAM) == pytest.approx(-FIRST - 0.5 * LAST)


def test_the_chance_to_go_on_discounts_returns_and_weights():
    last = 6 + 0.25 * 1.2
    first = 8 + 0.25 * (1.6 + last) / 2
    found = value(ImaginedReturn(**HALVES, may_end=True, **SUM), **DREAM)
    assert found == pytest.approx(-0.5 * first - 0.125 * last)


def test_returns_are_divided_by_their_range_and_the_entropy_is_not():
    loss = NormalisedDream(**HALVES, entropy_weight=2.0, rate=1.0, **SUM)
    bonus = 1.5 * 2 * (0.5 - LOG_DENSITY_AT_MEAN)
    expected = -(FIRST + 0.5 * LAST) / (0.9 * (FIRST - LAST)) - bonus
    assert value(loss, **DREAM) == pytest.approx(expected)


def test_reinforce_moves_the_mean_towards_an_action_that_is_held_fixed():
    loss = NormalisedDream(**HALVES, entropy_weight=0.0, reinforce=True, **SUM)
    pull = (FIRST - 2) * math.atanh(0.8) + 0.5 * (LAST - 1.6) * math.atanh(0.6) * 0.8
    assert gradient(loss, "actor", **DREAM)[0] == pytest.approx(-pull)


def test_the_critic_is_drawn_to_the_return_and_to_its_slow_copy():
    found = value(DreamCritic(gamma=0.5, slow=0.1, **SUM), **STEPS)
    assert found == pytest.approx(1.1 + 0.5 * 4.4)


@pytest.mark.parametrize(("truncated", "expected"), [(False, 0.5**2 + 1), (True, 1.0)])
def test_replay_leaves_out_the_state_in_which_an_episode_ended(truncated, expected):
    steps = {"reward": [1.0, 3.0], "next_values": [0.0, 0.0], "terminated": [False, False]}
    loss = ReplayCritic(gamma=1.0, lam=0.5, **SUM)
    found = value(loss, **STEPS, **steps, truncated=[truncated, False])
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reference", "weights"),
    [
        (ImaginedReturn(**HALVES, **MEAN), "actor"),
        (DreamCritic(in_symlog=True, slow=0.5, **MEAN), "critic"),
        (ReplayCritic(**HALVES, bins=BINS, **MEAN), "bin_head"),
    ],
)
def test_gradients(reference, weights):
    assert_trains_only(reference, weights, family=DREAMS)

"""Faults that the search finds on the pin, shown again without the adapter's networks."""

import json
from pathlib import Path

import pytest
from live import run_in_overlay

pytestmark = pytest.mark.live

BESIDE = Path(__file__).with_name("beside")


@pytest.fixture(scope="module")
def measured():
    return json.loads(run_in_overlay("torchrl", BESIDE / "control_faults.py").splitlines()[-1])


def test_adapting_beta_doubles_the_gradient_of_an_unchanged_loss(measured):
    loss, gradient = measured["fixed"]
    assert gradient != 0
    assert measured["adaptive"] == pytest.approx([loss, 2 * gradient])


def test_vtrace_scores_the_likeliest_action_and_not_the_recorded_one(measured):
    # On policy every ratio is 1, so both advantages should be the reward, 1.
    unlikely, likely = measured["probabilities"]
    assert measured["vtrace"] == pytest.approx([likely / unlikely, 1.0], rel=1e-5)


def test_discrete_cql_ignores_its_target_network(measured):
    assert measured["dqn"]
    assert not measured["discrete_cql"]

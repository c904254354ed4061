import math

import pytest
from control_steps import LOG_DENSITY_AT_MEAN, value

from rlparity.references.control.value_targets import (
    AfterAnAutoReset,
    EpisodicGAE,
    LambdaReturn,
    OnStandardisedRewards,
    VTrace,
)


def row(ratios=(1, 1, 1, 1, 1)):
    """Two steps that terminate, two that are truncated, and one that the row's end cuts short."""
    return {
        "reward": [1.0, 2.0, 3.0, 4.0, 5.0],
        "values": [2.0, 4.0, 2.0, 6.0, 1.0],
        "next_values": [4.0, 99.0, 6.0, 8.0, 2.0],
        "terminated": [False, True, False, False, False],
        "truncated": [False, False, False, True, False],
        "observation": [[1.0]] * 5,
        "action": [[0.5]] * 5,
        "old_logp": [LOG_DENSITY_AT_MEAN - 0.5 - math.log(ratio) for ratio in ratios],
    }


# With γ = 1/2 the TD errors are 1, −2, 4, 2 and 5.
@pytest.mark.parametrize("estimator", [EpisodicGAE, LambdaReturn])
@pytest.mark.parametrize(
    ("lam", "advantages"),
    [(0.0, [1, -2, 4, 2, 5]), (0.5, [0.5, -2, 4.5, 2, 5]), (1.0, [0, -2, 5, 2, 5])],
)
def test_sums_stop_at_every_end_and_bootstrap_unless_terminated(estimator, lam, advantages):
    assert value(estimator(gamma=0.5, lam=lam), **row()) == pytest.approx(advantages)
    returns = [a + v for a, v in zip(advantages, row()["values"], strict=True)]
    assert value(estimator(gamma=0.5, lam=lam, gives="returns"), **row()) == pytest.approx(returns)


def test_a_transition_of_n_steps_is_discounted_n_times():
    steps = row() | {"steps_ahead": [2, 1, 3, 1, 1]}
    advantages = value(EpisodicGAE(gamma=0.5, lam=1.0, multi_step=True), **steps)
    assert advantages == pytest.approx([0 - 2 / 4, -2, 1.75 + 2 / 8, 2, 5])


def test_termination_overrides_truncation():
    both = row() | {"truncated": [False, True, False, True, False]}
    assert value(EpisodicGAE(gamma=0.5, lam=0.0), **both)[1] == pytest.approx(-2)


def test_on_policy_vtrace_is_the_return_to_the_end_of_the_episode():
    targets = value(VTrace(gamma=0.5, rho_cap=1, c_cap=1, gives="returns"), **row())
    assert targets == pytest.approx([2, 2, 7, 8, 6])


def test_vtrace_caps_rho_and_c_apart():
    caps, steps = {"gamma": 0.5, "rho_cap": 2.0, "c_cap": 1.0}, row([3, 0.5, 0.5, 4, 1])
    assert value(VTrace(gives="returns", **caps), **steps) == pytest.approx([3.5, 3, 5, 10, 6])
    assert value(VTrace(**caps), **steps) == pytest.approx([1, -1, 3, 4, 5])


def test_after_an_auto_reset_only_a_truncated_step_bootstraps_from_its_own_value():
    both = row() | {"truncated": [False, True, False, True, False]}
    estimate = AfterAnAutoReset(inner=EpisodicGAE(gamma=0.5, lam=0.0))
    assert value(estimate, **both) == pytest.approx([1, -2, 4, 4 + 3 - 6, 5])


def test_rewards_are_standardised_over_the_batch_before_the_estimate():
    inner = LambdaReturn(gamma=0.0, lam=0.0, gives="returns")
    returns = value(OnStandardisedRewards(inner=inner, std_floor=1e-5), **row())
    assert returns == pytest.approx([n / math.sqrt(2.5) for n in (-2, -1, 0, 1, 2)])

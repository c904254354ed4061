import math

import pytest
from control_steps import LOG_DENSITY_AT_MEAN, MEAN, assert_trains_only, gradient, value

from rlparity.references.control.offline import (
    AdvantageWeighted,
    Conservative,
    Expectile,
    ImplicitCritic,
    LagrangeConservative,
    LagrangeMultiplier,
    RegularisedActor,
)

BELLMAN = {"gamma": 0.5, "distance": "l2", **MEAN}
CONSERVATIVE = {"temperature": 0.5, "weight": 5.0, **MEAN}


@pytest.mark.parametrize(("critic", "loss"), [(2.0, 0.2 * 0.25), (1.0, 0.8 * 0.25)])
def test_the_expectile_weighs_a_value_that_is_too_low_by_tau(critic, loss):
    assert value(Expectile(expectile=0.8, **MEAN), critic=[[critic]]) == pytest.approx(loss)


def test_the_implicit_critic_bootstraps_from_the_value_network():
    assert value(ImplicitCritic(**BELLMAN)) == pytest.approx(2 * (2 - (1 + 0.5 * 4)) ** 2)


@pytest.mark.parametrize(("critic", "weight"), [(2.0, math.exp(-1)), (-9.0, 100.0)])
def test_advantage_weights_are_capped(critic, weight):
    loss = value(AdvantageWeighted(beta=2.0, **MEAN), critic=[[critic]])
    assert loss == pytest.approx(weight * (0.5 - LOG_DENSITY_AT_MEAN))


def test_the_conservative_term_scores_every_sampled_action_in_the_present_state():
    # Both critics are s + 2a. The actions are 0 (uniform), 2.5 (from s) and 1 (from s′).
    step = {"q": [[[1.0, 2.0]]] * 2, "uniform_actions": [[[0.0]]]}
    corrected = [1 + math.log(2), 6 - (LOG_DENSITY_AT_MEAN - 0.5), 3 - (LOG_DENSITY_AT_MEAN - 2)]
    soft_maximum = 2 * math.log(sum(math.exp(x / 2) for x in corrected))
    loss = value(Conservative(temperature=2.0, weight=5.0, **MEAN), **step)
    assert loss == pytest.approx(5 * 2 * (soft_maximum - 2))


def test_the_multiplier_scales_the_excess_over_the_threshold_and_rises_with_it():
    step = {"uniform_actions": [[[0.0]]], "log_alpha_prime": math.log(3)}
    threshold = value(Conservative(**CONSERVATIVE), **step) / 2 - 1  # each critic is 1 above it
    fields = {"threshold": threshold, **CONSERVATIVE}
    assert value(LagrangeConservative(**fields), **step) == pytest.approx(6)
    assert gradient(LagrangeMultiplier(**fields), "log_alpha_prime", **step) == pytest.approx([-3])


def test_td3_bc_sends_no_gradient_through_its_normaliser():
    actor = RegularisedActor(alpha=2.5, **MEAN)
    assert value(actor) == pytest.approx(-2.5 + 0.3**2)
    by_action = -2.5 / 2.6 * 2 + 2 * 0.3
    assert gradient(actor, "controller") == pytest.approx([by_action * (1 - 0.8**2)])
    assert not any(gradient(actor, "q"))


@pytest.mark.parametrize(
    ("reference", "weights"),
    [
        (Expectile(expectile=0.8, **MEAN), "critic"),
        (ImplicitCritic(**BELLMAN), "q"),
        (AdvantageWeighted(beta=3.0, **MEAN), "actor"),
        (Conservative(**CONSERVATIVE), "q"),
        (LagrangeConservative(threshold=1.0, **CONSERVATIVE), "q"),
        (LagrangeMultiplier(threshold=1.0, **CONSERVATIVE), "log_alpha_prime"),
    ],
)
def test_gradients(reference, weights):
    assert_trains_only(reference, weights)

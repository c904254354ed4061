import math

import pytest
from control_steps import LOG_DENSITY_AT_MEAN, MEAN, assert_trains_only, value

from rlparity.references.control.imitation import ActionLikelihood, ActionRegression, Discriminator


def test_an_action_one_deviation_from_the_mean_costs_a_half_more():
    assert value(ActionLikelihood(**MEAN)) == pytest.approx(0.5 - LOG_DENSITY_AT_MEAN)


def test_regression_averages_or_sums_the_coordinates():
    step = {"controller": [[0.0], [0.0]], "action": [[0.5, -1.0]]}
    assert value(ActionRegression(**MEAN), **step) == pytest.approx(0.625)
    assert value(
        ActionRegression(distance="l1", coordinates="sum", **MEAN), **step
    ) == pytest.approx(1.5)


def test_the_discriminator_is_penalised_for_its_slope_between_the_two_samples():
    # D is 3/4 on the expert's step, 1/10 on the policy's, and 1/2 a third of the way between.
    step = {
        "discriminator": [[math.log(3), 0.0]],
        "policy_observation": [[-2.0]],
        "policy_action": [[0.0]],
        "mixture": [1 / 3],
    }
    plain = -math.log(3 / 4) - math.log(9 / 10)
    assert value(Discriminator(**MEAN), **step) == pytest.approx(plain)
    penalty = 10 * (math.log(3) / 4 - 1) ** 2
    assert value(Discriminator(penalty=10, **MEAN), **step) == pytest.approx(plain + penalty)


@pytest.mark.parametrize(
    ("reference", "weights"),
    [
        (ActionLikelihood(**MEAN), "actor"),
        (ActionRegression(distance="smooth_l1", **MEAN), "controller"),
        (Discriminator(penalty=10, **MEAN), "discriminator"),
    ],
)
def test_gradients(reference, weights):
    assert_trains_only(reference, weights)


def test_with_a_weight_for_each_coordinate_the_point_leaves_the_line():
    step = {"discriminator": [[0.0, 1.0]], "policy_observation": [[0.0]], "mixture": [0.5]}
    step["policy_action"] = [[-1.5]]  # A quarter of the way there, the action and the logit are 0.
    plain = value(Discriminator(**MEAN), **step)
    mixed = value(Discriminator(penalty=1, mixes="coordinates", **MEAN), **step)
    assert mixed - plain == pytest.approx((0.25 - 1) ** 2)

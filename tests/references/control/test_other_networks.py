import math

import pytest
from control_steps import LOG_DENSITY_AT_MEAN, MEAN, assert_trains_only, gradient, value

from rlparity.references.control.off_policy import SoftActor, SoftCritic, SoftEntropy, Temperature
from rlparity.references.control.variants import BoundedAlpha, Undelayed, WithThreeCritics

CRITIC = SoftCritic(gamma=0.5, distance="l2", entropy=False, **MEAN)
SAMPLE_LOGP = LOG_DENSITY_AT_MEAN - 0.5


def test_an_undelayed_critic_is_its_own_target_and_gets_no_gradient_through_it():
    # At s′ = 2 and a′ = 1 both critics give 4.
    undelayed = Undelayed(inner=CRITIC, network="q")
    assert value(undelayed) == pytest.approx(2 * (2 - (1 + 0.5 * 4)) ** 2)
    assert gradient(undelayed, "q") == pytest.approx([-2.0, -1.0, -2.0, -1.0])


def test_a_third_critic_is_trained_and_may_be_the_least():
    # The delayed critics give 3, 4 and −1, and the critics 2, 2 and 0.
    assert value(WithThreeCritics(inner=CRITIC, network="q")) == pytest.approx(2 * 1.5**2 + 0.5**2)
    assert_trains_only(WithThreeCritics(inner=SoftActor(**MEAN), network="q"), "actor")


@pytest.mark.parametrize(
    ("bounds", "alpha"), [({"low": 2.0}, 2.0), ({"high": 0.1}, 0.1), ({"low": 0.1}, 0.5)]
)
def test_a_bounded_alpha_keeps_its_gradient(bounds, alpha):
    entropy = BoundedAlpha(inner=SoftEntropy(**MEAN), **bounds)
    assert value(entropy) == pytest.approx(alpha * SAMPLE_LOGP)
    by_log = Temperature(target_entropy=0.0, multiplier="log_alpha", **MEAN)
    bounded = BoundedAlpha(inner=by_log, **bounds)
    assert value(bounded) == pytest.approx(-math.log(alpha) * SAMPLE_LOGP)
    assert gradient(bounded, "log_alpha") == pytest.approx([-SAMPLE_LOGP])

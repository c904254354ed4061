import pytest
from control_steps import MEAN, value

from rlparity.references.control.discrete import DiscreteImplicitCritic
from rlparity.references.control.distributional import TruncatedQuantiles
from rlparity.references.control.priorities import LargestError


@pytest.mark.parametrize(("power", "priority"), [(1.0, 2.0), (2.0, 4.0)])
def test_the_critic_that_errs_most_sets_the_priority(power, priority):
    # The target is 3, where the critics give 1 and 3.
    critic = DiscreteImplicitCritic(gamma=0.5, distance="smooth_l1", **MEAN)
    assert value(LargestError(critic=critic, power=power)) == pytest.approx([priority])


def test_a_critic_of_quantiles_errs_by_its_mean_distance_from_the_targets():
    # The targets are 2 and 3, where the critics give (1, 2) and (3, 7).
    delayed = [[[1.0, 0.0], [2.0, 0.0]], [[3.0, 0.0], [4.0, 0.0]]]
    critics = {"quantile_q": [delayed[0], [[3.0, 0.0], [7.0, 0.0]]], "target_quantile_q": delayed}
    priority = LargestError(critic=TruncatedQuantiles(gamma=0.5, dropped=1, **MEAN), power=1.0)
    assert value(priority, **critics, log_alpha=-99.0) == pytest.approx([(1 + 0 + 5 + 4) / 4])

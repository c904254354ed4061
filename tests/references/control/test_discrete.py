import math

import pytest
from control_steps import MEAN, assert_trains_only, value

from rlparity.references.control.discrete import (
    DQN,
    DiscreteAdvantageWeighted,
    DiscreteConservative,
    DiscreteExpectile,
    DiscreteImplicitCritic,
    DiscreteSoftActor,
    DiscreteSoftCritic,
    DiscreteTemperature,
)

BELLMAN = {"gamma": 0.5, "distance": "l2", **MEAN}
ENTROPY = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
SOFT_TARGET = 1 + 0.5 * (0.1 * 2 + 0.9 * 4 - 0.5 * (0.1 * math.log(0.1) + 0.9 * math.log(0.9)))


# On the step the critics give 1 and 3. At s′ the first gives (4, 2), and its delayed copy (2, 6).
CASES = [
    (DQN(**BELLMAN), (1 - (1 + 0.5 * 6)) ** 2, "action_q"),
    (DQN(double=True, **BELLMAN), (1 - (1 + 0.5 * 2)) ** 2, "action_q"),
    (DiscreteConservative(**MEAN), math.log(math.e + 1), "action_q"),
    (DiscreteSoftCritic(**BELLMAN), (1 - SOFT_TARGET) ** 2 + (3 - SOFT_TARGET) ** 2, "action_q"),
    (DiscreteSoftActor(**MEAN), -0.5 * ENTROPY - 0.75, "chooser"),
    (DiscreteTemperature(target_entropy=0.1, **MEAN), 0.5 * (ENTROPY - 0.1), "log_alpha"),
    (DiscreteImplicitCritic(**BELLMAN), (1 - 3) ** 2 + (3 - 3) ** 2, "action_q"),
]


@pytest.mark.parametrize(("reference", "loss", "weights"), CASES)
def test_values_and_gradients(reference, loss, weights):
    assert value(reference) == pytest.approx(loss)
    assert_trains_only(reference, weights)


def test_discrete_iql_takes_the_lesser_delayed_critic_at_the_chosen_action():
    expectile = DiscreteExpectile(expectile=0.8, **MEAN)
    actor = DiscreteAdvantageWeighted(beta=2.0, **MEAN)
    assert value(expectile, critic=[[1.5]]) == pytest.approx(0.8 * 0.5**2)
    assert value(actor, critic=[[1.5]]) == pytest.approx(-math.e * math.log(0.75))
    assert_trains_only(expectile, "critic")
    assert_trains_only(actor, "chooser")

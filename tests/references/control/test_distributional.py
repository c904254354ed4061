import math

import pytest
import torch
from control_steps import LOG_DENSITY_AT_MEAN, MEAN, assert_trains_only, value

from rlparity.families.transitions import ATOMS, DISTRIBUTIONS
from rlparity.references.control.distributional import (
    CategoricalDQN,
    QuantileActor,
    TruncatedQuantiles,
    on_support,
)

# Two critics with two quantiles each, which ignore the action: (1, 2) and (3, 4) times the state.
QUANTILES = [[[1.0, 0.0], [2.0, 0.0]], [[3.0, 0.0], [4.0, 0.0]]]


def test_a_number_is_shared_between_its_neighbours_and_stops_at_the_ends():
    shares = on_support(torch.tensor([0.5, 0.0, -9.0, 9.0]), torch.tensor([-1.0, 0.0, 2.0]))
    assert shares.tolist() == [[0, 0.75, 0.25], [0, 1, 0], [1, 0, 0], [0, 0, 1]]


def test_c51_takes_the_delayed_distribution_of_the_online_networks_action():
    # On the support (−2, 2), online action 1 has (1/4, 3/4) at s and is the better at s′.
    networks = {
        "atom_q": [[0.0], [0.0], [0.0], [math.log(3)]],
        "target_atom_q": [[0.0], [0.0], [5.0], [0.0]],
    }
    loss = CategoricalDQN(gamma=0.5, bound=2.0, atoms=2, **MEAN)
    # Its delayed halves move to 0 and 2, which leaves 1/4 on −2.
    entropy = -0.25 * math.log(0.25) - 0.75 * math.log(0.75)
    assert value(loss, **networks) == pytest.approx(entropy)
    ended = value(loss, **networks, terminated=[True], reward=[-2.0])
    assert ended == pytest.approx(math.log(4))


def test_tqc_drops_the_highest_of_the_pool_and_not_of_each_critic():
    loss = TruncatedQuantiles(gamma=0.5, dropped=1, **MEAN)
    # The pool (2, 4, 6, 8) keeps 2 and 4, so the targets are 2 and 3.
    first = 0.25 * (0.5 + 1.5) + 0.75 * (0 + 0.5)
    second = 0.75 * (0.5 + 0) + 0.25 * (1.5 + 0.5)
    critics = {"quantile_q": QUANTILES, "target_quantile_q": QUANTILES}
    assert value(loss, **critics, log_alpha=-99.0) == pytest.approx((first + second) / 4)


def test_its_actor_follows_every_quantile():
    expected = 0.5 * (LOG_DENSITY_AT_MEAN - 0.5) - 2.5
    assert value(QuantileActor(**MEAN), quantile_q=QUANTILES) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reference", "weights"),
    [
        (CategoricalDQN(gamma=0.5, bound=2.0, atoms=ATOMS, **MEAN), "atom_q"),
        (TruncatedQuantiles(gamma=0.5, dropped=1, **MEAN), "quantile_q"),
        (QuantileActor(**MEAN), "actor"),
    ],
)
def test_gradients(reference, weights):
    assert_trains_only(reference, weights, family=DISTRIBUTIONS)

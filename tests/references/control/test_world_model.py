import math

import pytest
from control_steps import MEAN, assert_trains_only, gradient, value

from rlparity.families.dreams import BINS, DREAMS
from rlparity.references.control.world_model import (
    CategoricalLatentKL,
    Continuation,
    GaussianLatentKL,
    Reconstruction,
    RewardRegression,
    TwoHotReward,
)

# Two steps of two coordinates with a scale of 1, whose KLs are (2, 0) and (0, 0.5).
GAUSSIANS = {
    "observation": [[0.0], [0.0]],
    "prior": [[[0.0, 0.0], [0.0, 0.0]]] * 2,
    "posterior": [[[2.0, 0.0], [0.0, 0.0]], [[0.0, 1.0], [0.0, 0.0]]],
}
# One variable is certain where the prior is even, and the other agrees with it.
CATEGORICALS = {"prior": [[[0.0, 0.0]] * 2], "posterior": [[[50.0, 0.0], [0.0, 0.0]]]}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, 1.5),
        ({"floors": "batch"}, 1.25),
        ({"floors": "coordinate", "coordinates": "mean"}, 1.25),
    ],
)
def test_what_the_free_nats_hold_up(fields, expected):
    assert value(GaussianLatentKL(free=1.0, **fields, **MEAN), **GAUSSIANS) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"free": 0.5}, math.log(2)),
        ({"free": 0.5, "floors": "variable"}, (math.log(2) + 0.5) / 2),
        ({"free": 0.0, "uniform_share": 0.5}, 0.75 * math.log(1.5) + 0.25 * math.log(0.5)),
    ],
)
def test_the_kl_of_categorical_variables(fields, expected):
    kl = CategoricalLatentKL(trains="prior", **fields, **MEAN)
    assert value(kl, **CATEGORICALS) == pytest.approx(expected)


def test_symlog_compresses_both_signs_and_keeps_its_slope_at_zero():
    error, observed = Reconstruction(in_symlog=True, **MEAN), [[math.e - 1, 1 - math.e**2]]
    assert value(error, observation=observed, decoded=[[0.0, 0.0]]) == pytest.approx(5)
    slopes = gradient(error, "decoded", observation=observed, decoded=[[0.0, 0.0]])
    assert slopes == pytest.approx([-2, 4])


def test_two_hot_shares_a_reward_by_its_raw_distance_from_the_bins():
    # Three bins lie at 0 and ±(e²⁰ − 1).
    logits, reward = [[0.0, 0.0, math.log(2)]], [math.expm1(20) / 4]
    found = value(TwoHotReward(bins=3, **MEAN), reward_logits=logits, reward=reward)
    assert found == pytest.approx(0.75 * math.log(4) + 0.25 * math.log(2))


def test_a_truncated_episode_would_have_gone_on():
    step = {"continue_logit": [math.log(3)], "truncated": [True]}
    assert value(Continuation(**MEAN), **step) == pytest.approx(-math.log(0.75))
    assert value(Continuation(**MEAN), **step, terminated=[True]) == pytest.approx(math.log(4))


@pytest.mark.parametrize(
    ("reference", "fields"),
    [
        (GaussianLatentKL(free=0.5, **MEAN), ["prior", "posterior"]),
        (CategoricalLatentKL(trains="prior", free=0.5, **MEAN), ["prior"]),
        (CategoricalLatentKL(trains="posterior", free=0.5, **MEAN), ["posterior"]),
        (RewardRegression(in_symlog=True, **MEAN), ["predicted_reward"]),
        (TwoHotReward(bins=BINS, **MEAN), ["reward_logits"]),
    ],
)
def test_gradients(reference, fields):
    assert_trains_only(reference, *fields, family=DREAMS)

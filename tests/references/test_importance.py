import math

import pytest
from reference_cases import finite_differences, gradient, random_case, value, with_ratios

from rlparity.references import PPO, Reinforce
from rlparity.references.importance import (
    DivergenceRejection,
    ImportanceWeight,
    RatioRejection,
    Reweighted,
)

RATIOS = [[0.5, 8.0], [1.5]]
MISMATCHED = {
    "old_logp": [[-3.0] * len(row) for row in RATIOS],
    "rollout_logp": [[-3.0 - math.log(ratio) for ratio in row] for row in RATIOS],
}


@pytest.mark.parametrize(
    ("conventions", "expected"),
    [
        ({}, [0.5, 5, 1.5]),
        ({"level": "row_sum"}, [4, 4, 1.5]),
        ({"level": "row_mean"}, [2, 2, 1.5]),
        ({"low": 1.0}, [0, 0, 1.5]),
        ({"log_bound": math.log(1.6)}, [1 / 1.6, 1.6, 1.5]),
        ({"normalised": True}, [1.5 / 7, 15 / 7, 4.5 / 7]),
        ({"normalised": True, "least_mean": 3.0}, [0.5, 5, 1.5]),
        ({"normalised": True, "level": "row_sum"}, [4 / 2.75, 4 / 2.75, 1.5 / 2.75]),
    ],
)
def test_importance_weights(conventions, expected):
    assert value(ImportanceWeight(high=5.0, **conventions), MISMATCHED) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("conventions", "expected"),
    [
        ({"high": 1.6}, [0, 0, 1]),
        ({"high": 2.1}, [1, 0, 1]),
        ({"low": 0.4, "high": 1.4}, [1, 0, 0]),
        ({"low": 0.4, "high": 1.4, "bounds_on": "inverse_ratio"}, [0, 0, 1]),
        ({"high": 3.0, "level": "row_sum"}, [0, 0, 1]),
        ({"high": 3.0, "level": "row_mean"}, [1, 1, 1]),
    ],
)
def test_rejection_by_ratio(conventions, expected):
    assert value(RatioRejection(**conventions), MISMATCHED) == expected


# k2 is 0.240, 2.162 and 0.082; k3 is 0.193, 4.921 and 0.095.
@pytest.mark.parametrize(
    ("estimator", "level", "high", "expected"),
    [
        ("k2", "token", 0.2, [0, 0, 1]),
        ("k3", "token", 0.2, [1, 0, 1]),
        ("k2", "row_mean", 1.3, [1, 1, 1]),
        ("k2", "row_max", 2.1, [0, 0, 1]),
        ("k2", "row_max", 2.2, [1, 1, 1]),
        ("k2", "row_sum", 2.2, [0, 0, 1]),
    ],
)
def test_rejection_by_divergence(estimator, level, high, expected):
    rejection = DivergenceRejection(estimator=estimator, level=level, high=high)
    assert value(rejection, MISMATCHED) == expected


def test_a_weight_that_depends_on_the_policy_carries_no_gradient():
    weight = ImportanceWeight(high=2.0, between="new_and_old")
    loss = Reweighted(loss=Reinforce(aggregation="token_mean"), weight=weight)
    assert gradient(loss, with_ratios([[0.5, 3.0]], [1.0])) == pytest.approx([-0.25, -1])


def test_reweighted_ppo_matches_finite_differences():
    ppo = PPO(clip_low=0.2, clip_high=0.2, aggregation="seq_mean_token_mean")
    loss, batch = Reweighted(loss=ppo, weight=ImportanceWeight(high=2.0)), random_case()
    batch["rollout_logp"] = batch["ref_logp"]
    assert gradient(loss, batch) == pytest.approx(finite_differences(loss, batch), abs=1e-6)

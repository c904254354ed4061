import math

import pytest
from reference_cases import value

from rlparity.references.corrections.rejection import DivergenceRejection, RatioRejection

RATIOS = [[0.5, 8.0], [1.5]]
MISMATCHED = {
    "old_logp": [[-3.0] * len(row) for row in RATIOS],
    "rollout_logp": [[-3.0 - math.log(ratio) for ratio in row] for row in RATIOS],
}


@pytest.mark.parametrize(
    ("conventions", "expected"),
    [
        ({"high": 1.6}, [0, 0, 1]),
        ({"high": 2.1}, [1, 0, 1]),
        ({"low": 0.4, "high": 1.4}, [1, 0, 0]),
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

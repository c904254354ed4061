import math

import pytest
from reference_cases import gradient, tokens_of, value

from rlparity.references import (
    KL,
    BehaviourCloning,
    DiscountedReturn,
    RLOOAdvantage,
    Scaled,
    Sum,
    Whitened,
)

CASE = {"logp": [[-1.0, -3.0]], "ref_logp": [[-2.0, -1.0]]}
CLONING = BehaviourCloning(aggregation="token_mean")


def test_a_sum_of_scaled_losses_adds_values_and_gradients():
    penalty = Scaled(inner=KL(estimator="k2", aggregation="token_sum"), factor=0.1)
    assert value(Sum(first=CLONING, second=penalty), CASE) == pytest.approx(2.25)
    assert gradient(Sum(first=CLONING, second=penalty), CASE) == pytest.approx([-0.4, -0.7])


def test_terms_that_cancel_keep_the_scale_of_their_rounding_error():
    nothing = Sum(first=CLONING, second=Scaled(inner=CLONING, factor=-1.0))(tokens_of(CASE))
    assert nothing.value.item() == 0
    assert nothing.scale.item() == pytest.approx(2 * 2.1)
    assert nothing.weights.tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("conventions", "std"),
    [
        ({"eps": 0.0}, 2),
        ({"eps": 0.0, "std": "population"}, math.sqrt(8 / 3)),
        ({"eps": 5.0}, 3),
        ({"eps": 5.0, "eps_on": "std"}, 7),
        ({"eps": 16.0, "eps_on": "variance_floor"}, 4),
    ],
)
def test_whitening_pools_the_tokens_of_all_rows(conventions, std):
    whitened = Whitened(inner=DiscountedReturn(gamma=0.0), **conventions)
    assert value(whitened, {"token_rewards": [[1.0, 3.0], [5.0]]}) == pytest.approx(
        [-2 / std, 0, 2 / std]
    )


def test_whitening_counts_the_advantage_of_a_row_once_for_each_token():
    case = {"logp": [[0.0] * 3, [0.0]], "rewards": [1.0, 0.0], "group": [0, 0]}
    assert value(Whitened(inner=RLOOAdvantage()), case) == pytest.approx([0.5, 0.5, 0.5, -1.5])

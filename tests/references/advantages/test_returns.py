import pytest
from reference_cases import random_case, value

from rlparity.references import GAE, DiscountedReturn

TWO_ROWS = {"token_rewards": [[0.0, 1.0], [], [2.0]], "values": [[0.5, 0.25], [], [7.0]]}


def test_gae_ends_each_row_with_a_value_of_zero():
    assert value(GAE(gamma=1.0, lam=0.5), TWO_ROWS) == pytest.approx([0.125, 0.75, -5])
    assert value(GAE(gamma=1.0, lam=0.5, gives="returns"), TWO_ROWS) == pytest.approx([0.625, 1, 2])


def test_gae_with_lambda_zero_is_the_one_step_error():
    assert value(GAE(gamma=0.8, lam=0.0), TWO_ROWS) == pytest.approx([0.8 * 0.25 - 0.5, 0.75, -5])


def test_gae_returns_with_lambda_one_ignore_the_critic():
    case, returns = random_case(), GAE(gamma=0.9, lam=1.0, gives="returns")
    assert value(returns, case) == pytest.approx(value(DiscountedReturn(gamma=0.9), case))


def test_a_discounted_return_stays_within_its_row():
    case = {"token_rewards": [[1.0, 2.0, 4.0], [8.0]]}
    assert value(DiscountedReturn(gamma=0.5), case) == pytest.approx([3, 4, 4, 8])

import math

import pytest
from reference_cases import gradient, value, with_ratios

from rlparity.references import SAPO


def test_sapo_has_the_policy_gradient_on_policy_whatever_the_temperature():
    sapo = SAPO(tau_positive=1.0, tau_negative=4.0, aggregation="per_token")
    case = with_ratios([[1.0, 1.0]], [[3.0, -3.0]])
    assert value(sapo, case) == pytest.approx([-6.0, 1.5])
    assert gradient(sapo, case) == pytest.approx([-3.0, 3.0])


def test_sapo_fades_the_gradient_by_a_squared_hyperbolic_secant():
    sapo = SAPO(tau_positive=2.0, tau_negative=4.0, aggregation="token_sum")
    assert gradient(sapo, with_ratios([[2.0]], [1.0])) == pytest.approx([-2 / math.cosh(1.0) ** 2])

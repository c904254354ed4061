import math

import pytest
from reference_cases import gradient, value, with_ratios

from rlparity.references import SAPO
from rlparity.references.policy.sapo import SoftGate

SUM = {"aggregation": "token_sum"}
TAUS = {"tau_positive": 1.0, "tau_negative": 2.0}


def test_sapo_has_the_policy_gradient_on_policy_whatever_the_temperature():
    sapo = SAPO(tau_positive=1.0, tau_negative=4.0, aggregation="per_token")
    case = with_ratios([[1.0, 1.0]], [[3.0, -3.0]])
    assert value(sapo, case) == pytest.approx([-6.0, 1.5])
    assert gradient(sapo, case) == pytest.approx([-3.0, 3.0])


def test_sapo_fades_the_gradient_by_a_squared_hyperbolic_secant():
    sapo = SAPO(tau_positive=2.0, tau_negative=4.0, aggregation="token_sum")
    assert gradient(sapo, with_ratios([[2.0]], [1.0])) == pytest.approx([-2 / math.cosh(1.0) ** 2])


def test_a_detached_soft_gate_scales_the_on_policy_gradient_by_two_over_tau():
    case = with_ratios([[1.0, 1.0]], [[1.0, -1.0]])
    detached = SoftGate(**TAUS, **SUM, gate="detached_weight_on_logp")
    assert gradient(SoftGate(**TAUS, **SUM), case) == gradient(SAPO(**TAUS, **SUM), case)
    assert gradient(detached, case) == pytest.approx([-2, 1])

import math

import pytest
from reference_cases import gradient, value, with_ratios

from rlparity.references import Reinforce
from rlparity.references.policy.dppo import BinaryDPPO
from rlparity.references.policy.reinforce import DRO, OPMD, OnPolicySurrogate

SUM = {"aggregation": "token_sum"}


def dppo(divergence, low=0.2, high=0.2, **conventions):
    return BinaryDPPO(divergence=divergence, mask_low=low, mask_high=high, **conventions, **SUM)


def test_reinforce_weighs_each_log_prob_by_its_advantage():
    case = {"logp": [[-1.0, -2.0]], "advantages": [[3.0, -1.0]]}
    assert value(Reinforce(aggregation="token_mean"), case) == pytest.approx(0.5)
    assert gradient(Reinforce(aggregation="token_mean"), case) == pytest.approx([-1.5, 0.5])


def test_dro_adds_half_the_squared_log_ratio():
    batch = with_ratios([[math.exp(3)]], [1.0], logp=-2.0)
    assert value(DRO(beta=2.0, **SUM), batch) == pytest.approx(2 + 9)


def test_the_on_policy_surrogate_ignores_old_log_probs_and_has_the_gradient_of_reinforce():
    surrogate = OnPolicySurrogate(aggregation="token_mean")
    case = with_ratios([[1.5, 1.1, 0.5]], [[1.0, 1.0, -1.0]])
    assert value(surrogate, case) == pytest.approx(-1 / 3)
    assert gradient(surrogate, case) == pytest.approx([-1 / 3, -1 / 3, 1 / 3])


def test_opmd_is_reinforce_over_one_plus_tau():
    case = {"logp": [[-2.0]], "advantages": [[3.0]]}
    assert value(OPMD(tau=2.0, **SUM), case) == pytest.approx(2)

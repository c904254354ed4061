from math import exp, log

import pytest
from reference_cases import gradient, value

from rlparity.references.weighted_divergence import ScoreFunctionKL


def test_the_value_is_the_estimators_and_the_gradient_is_the_capped_ratio_times_d():
    case = {"logp": [[-1.0, -1.0]], "old_logp": [[-1 - log(2), -9.0]], "ref_logp": [[-1.5, -0.5]]}
    reference = ScoreFunctionKL(estimator="k3", ratio_cap=10.0, aggregation="per_token")
    assert value(reference, case) == pytest.approx([exp(-0.5) - 0.5, exp(0.5) - 1.5])
    assert gradient(reference, case) == pytest.approx([1.0, -5.0])


def test_its_expected_gradient_under_the_old_policy_is_that_of_the_true_kl():
    def true_kl(p):
        return p * log(p / 0.6) + (1 - p) * log((1 - p) / 0.4)

    p, old = 0.3, 0.8
    rows = {"logp": p, "old_logp": old, "ref_logp": 0.6}
    case = {name: [[log(first), log(1 - first)]] for name, first in rows.items()}
    first, second = gradient(ScoreFunctionKL(estimator="k1", aggregation="token_sum"), case)
    by_chain_rule = old * first / p - (1 - old) * second / (1 - p)
    assert by_chain_rule == pytest.approx((true_kl(p + 1e-6) - true_kl(p - 1e-6)) / 2e-6)

import itertools
import math
from math import exp, log

import pytest
import torch
from reference_cases import finite_differences, gradient, value

from rlparity.families import TOKENS
from rlparity.families.case import Call, Measurement
from rlparity.references import KL, ExactKL
from rlparity.references.regularisers.kl import ForwardKL, RatioWeightedK3, ScoreFunctionKL
from rlparity.worker.rule.tolerance import FULL_PRECISION, Ruler
from rlparity.worker.sides.prediction import predict

POLICY, ANCHOR = [0.2, 0.3, 0.5], [0.6, 0.3, 0.1]
TRUE_KL = 0.2 * math.log(1 / 3) + 0.5 * math.log(5)


def logs(probabilities, shift=0.0):
    return [math.log(p) + shift for p in probabilities]


@pytest.mark.parametrize(
    ("estimator", "estimates", "slopes"),
    [
        ("k1", [1, -2], [1, 1]),
        ("k2", [0.5, 2], [1, -2]),
        ("k3", [math.exp(-1), math.exp(2) - 3], [1 - math.exp(-1), 1 - math.exp(2)]),
        ("abs", [1, 2], [1, -1]),
    ],
)
def test_estimators(estimator, estimates, slopes):
    kl = KL(estimator=estimator, aggregation="per_token")
    case = {"logp": [[-1.0, -3.0]], "ref_logp": [[-2.0, -1.0]]}
    assert value(kl, case) == pytest.approx(estimates)
    assert gradient(kl, case) == pytest.approx(slopes)


def test_a_capped_token_has_no_gradient():
    kl = KL(estimator="k3", cap=10.0, aggregation="per_token")
    case = {"logp": [[-6.0, -1.0]], "ref_logp": [[-1.0, -2.0]]}
    assert value(kl, case) == pytest.approx([10, math.exp(-1)])
    assert gradient(kl, case) == pytest.approx([0, 1 - math.exp(-1)])


def test_the_value_of_one_estimator_can_carry_the_gradient_of_another():
    kl = KL(estimator="k3", gradient_of="k2", aggregation="token_sum")
    case = {"logp": [[-3.0]], "ref_logp": [[-1.0]]}
    assert value(kl, case) == pytest.approx(math.exp(2) - 3)
    assert gradient(kl, case) == pytest.approx([-2])


def test_the_anchor_can_be_the_old_policy():
    kl = KL(estimator="k1", against="old_logp", aggregation="token_sum")
    assert value(
        kl, {"logp": [[-1.0]], "ref_logp": [[-2.0]], "old_logp": [[-5.0]]}
    ) == pytest.approx(4)


@pytest.mark.parametrize(("estimator", "unbiased"), [("k1", True), ("k3", True), ("k2", False)])
def test_under_the_sampling_policy_k1_and_k3_average_to_the_exact_kl(estimator, unbiased):
    every_token = {"logp": [logs(POLICY)], "ref_logp": [logs(ANCHOR)]}
    estimates = value(KL(estimator=estimator, aggregation="per_token"), every_token)
    mean = sum(p * estimate for p, estimate in zip(POLICY, estimates, strict=True))
    assert (mean == pytest.approx(TRUE_KL)) is unbiased


def test_exact_kl_normalises_logits_and_has_a_direction():
    case = {"logits": [[logs(POLICY, 7.0)]], "ref_logits": [[logs(ANCHOR, -3.0)]]}
    forward = ExactKL(direction="reference_to_policy", aggregation="token_sum")
    assert value(ExactKL(aggregation="token_sum"), case) == pytest.approx(TRUE_KL)
    assert value(forward, case) == pytest.approx(0.6 * math.log(3) + 0.1 * math.log(0.2))


def test_exact_kl_equals_the_sum_over_all_enumerated_sequences():
    def next_token(base, prefix):
        return base[sum(prefix) % 3 :] + base[: sum(prefix) % 3][::-1]

    enumerated = expected_sum = 0.0
    for sequence in itertools.product(range(3), repeat=3):
        policy = [next_token(POLICY, sequence[:t]) for t in range(3)]
        anchor = [next_token(ANCHOR, sequence[:t][-1:]) for t in range(3)]
        p, q = (math.prod(at[t][sequence[t]] for t in range(3)) for at in (policy, anchor))
        case = {"logits": [list(map(logs, policy))], "ref_logits": [list(map(logs, anchor))]}
        enumerated += p * math.log(p / q)
        expected_sum += p * value(ExactKL(aggregation="token_sum"), case)
    assert expected_sum == pytest.approx(enumerated)


@pytest.mark.parametrize("direction", ["policy_to_reference", "reference_to_policy"])
def test_exact_kl_trains_the_policy_and_not_the_reference(direction):
    kl = ExactKL(direction=direction, aggregation="token_mean")
    case = {"logits": [[logs(POLICY)]], "ref_logits": [[logs(ANCHOR)]]}
    assert gradient(kl, case, "logits") == pytest.approx(
        finite_differences(kl, case, "logits"), abs=1e-7
    )
    assert gradient(kl, case, "ref_logits") == [0, 0, 0]


def test_forward_kl_averages_to_the_exact_one_under_the_reference():
    policy, teacher = [0.2, 0.8], [0.6, 0.4]
    case = {"logp": [list(map(math.log, policy))], "ref_logp": [list(map(math.log, teacher))]}
    first, second = value(ForwardKL(aggregation="per_token"), case)
    assert 0.6 * first + 0.4 * second == pytest.approx(0.6 * math.log(3) + 0.4 * math.log(0.5))


@pytest.mark.parametrize(("cap", "unbiased"), [(None, True), (2.0, False)])
def test_ratio_weighted_k3_averages_to_the_kl_under_the_old_policy(cap, unbiased):
    policies = {"logp": [0.9, 0.1], "old_logp": [0.3, 0.7], "ref_logp": [0.5, 0.5]}
    case = {name: [[math.log(p) for p in policy]] for name, policy in policies.items()}
    first, second = value(RatioWeightedK3(ratio_cap=cap, aggregation="per_token"), case)
    exact = 0.9 * math.log(1.8) + 0.1 * math.log(0.2)
    assert (0.3 * first + 0.7 * second == pytest.approx(exact)) is unbiased


def test_the_rounding_of_k3_under_a_large_ratio_is_within_tolerance():
    logp = torch.tensor([[-0.000647543173]], requires_grad=True)
    fields = {"old_logp": torch.tensor([[-6.48]]), "ref_logp": torch.tensor([[-0.000647934736]])}
    d = fields["ref_logp"] - logp
    value = ((logp - fields["old_logp"]).exp() * (d.exp() - d - 1)).sum()
    seen = Measurement(value.detach(), {"logp": torch.autograd.grad(value, logp)[0]})
    call = Call({"mask": torch.tensor([[True]]), "logp": logp.detach(), **fields}, {})
    predicted = predict(RatioWeightedK3(aggregation="token_mean"), TOKENS, call)
    assert Ruler(TOKENS, call.mask, FULL_PRECISION).agrees(seen, predicted)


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

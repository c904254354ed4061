import itertools
import math

import pytest
from reference_cases import finite_differences, gradient, random_case, value

from rlparity.references import KL, Entropy, ExactKL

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


def test_entropy_aggregates_what_the_model_gives():
    entropy, case = Entropy(aggregation="seq_mean_token_mean"), {"entropy": [[1.0, 3.0], [4.0]]}
    assert value(entropy, case) == pytest.approx(3)
    assert gradient(entropy, case, "entropy") == pytest.approx([0.25, 0.25, 0.5])


@pytest.mark.parametrize("estimator", ["k1", "k2", "k3", "abs"])
def test_gradients_match_finite_differences(estimator):
    kl, case = KL(estimator=estimator, aggregation="seq_mean_token_mean"), random_case()
    assert gradient(kl, case) == pytest.approx(finite_differences(kl, case), abs=1e-7)

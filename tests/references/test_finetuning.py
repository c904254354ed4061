import math

import pytest
from reference_cases import finite_differences, gradient, random_case, value

from rlparity.references.finetuning import BradleyTerry, ForwardKL, MinorSFT, SquaredScores

PAIRS = {"scores": [[math.log(3)], [0.0], [1.0], [1.0]]}


def test_forward_kl_averages_to_the_exact_one_under_the_reference():
    policy, teacher = [0.2, 0.8], [0.6, 0.4]
    case = {"logp": [list(map(math.log, policy))], "ref_logp": [list(map(math.log, teacher))]}
    first, second = value(ForwardKL(aggregation="per_token"), case)
    assert 0.6 * first + 0.4 * second == pytest.approx(0.6 * math.log(3) + 0.4 * math.log(0.5))


@pytest.mark.parametrize(("over_tokens", "odds"), [("sum", 9), ("mean", 3)])
def test_minor_sft_is_the_log_loss_of_a_rows_ratio(over_tokens, odds):
    case = {"logp": [[-1.0, -1.0], [-2.0]], "ref_logp": [[-1 - math.log(3)] * 2, [-2.0]]}
    rows = [math.log(1 + 1 / odds), math.log(2)]
    for reduction, expected in [("none", rows), ("sum", sum(rows)), ("mean", sum(rows) / 2)]:
        reference = MinorSFT(beta=1.0, over_tokens=over_tokens, reduction=reduction)
        assert value(reference, case) == pytest.approx(expected)


def test_bradley_terry_is_the_log_loss_of_the_preference():
    first, second = -math.log(3 / 4), math.log(2)
    assert value(BradleyTerry(), PAIRS) == pytest.approx((first + second) / 2)
    assert value(BradleyTerry(reduction="none"), PAIRS) == pytest.approx(
        [first, first, second, second]
    )
    assert gradient(BradleyTerry(reduction="sum"), PAIRS, "scores") == pytest.approx(
        [-0.25, 0.25, -0.5, 0.5]
    )


def test_squared_scores_are_averaged_over_pairs():
    assert value(SquaredScores(), PAIRS) == pytest.approx((math.log(3) ** 2 + 2) / 2)


@pytest.mark.parametrize(
    ("reference", "of"),
    [
        (ForwardKL(aggregation="token_mean"), "logp"),
        (MinorSFT(beta=0.3, over_tokens="mean"), "logp"),
        (BradleyTerry(), "scores"),
        (SquaredScores(), "scores"),
    ],
    ids=repr,
)
def test_gradients_match_finite_differences(reference, of):
    case = random_case()
    case["scores"] = case["values"]
    expected = finite_differences(reference, case, of)
    assert gradient(reference, case, of) == pytest.approx(expected, abs=1e-7)

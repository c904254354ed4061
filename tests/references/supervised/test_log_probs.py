from math import log

import pytest
import torch
from reference_cases import finite_differences, gradient, value

from rlparity.references.regularisers.entropy import SoftmaxEntropy
from rlparity.references.supervised.log_probs import CrossEntropy, LogProb, TokenLogSoftmax

# Probabilities ¼ and ¾, and at temperature ½ one and nine tenths.
LOGITS = {"logits": [[[5.0, 5.0 + log(3)]]], "token_ids": [1]}


def test_log_prob_by_token_and_by_row():
    case = {"logp": [[-1.0, -2.0], [-6.0]]}
    assert value(LogProb(aggregation="token_mean"), case) == pytest.approx(-3.0)
    assert value(LogProb(aggregation="per_row_mean"), case) == pytest.approx([-1.5, -6.0])


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        (TokenLogSoftmax(aggregation="token_mean"), log(0.75)),
        (TokenLogSoftmax(temperature=0.5, aggregation="token_mean"), log(0.9)),
        (SoftmaxEntropy(aggregation="token_mean"), log(4) - 0.75 * log(3)),
    ],
    ids=repr,
)
def test_functions_of_logits(reference, expected):
    assert value(reference, LOGITS) == pytest.approx(expected)
    differences = finite_differences(reference, LOGITS, of="logits")
    assert gradient(reference, LOGITS, of="logits") == pytest.approx(differences)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, -log(0.75)),
        ({"smoothing": 0.2}, -0.9 * log(0.75) - 0.1 * log(0.25)),
        ({"z_loss": 0.5}, -log(0.75) + 0.5 * (5 + log(4)) ** 2),
        ({"softcap": 1e-3}, log(2)),
        ({"by_probability": True}, -0.75 * log(0.75)),
    ],
)
def test_cross_entropy_with_each_of_its_additions(fields, expected):
    assert value(CrossEntropy(**fields, aggregation="token_mean"), LOGITS) == pytest.approx(
        expected
    )


def test_the_probability_that_weighs_a_term_has_no_gradient():
    loss = CrossEntropy(by_probability=True, aggregation="token_mean")
    assert gradient(loss, LOGITS, "logits") == pytest.approx([0.75 * 0.25, -0.75 * 0.25])


@pytest.mark.parametrize(
    ("aggregation", "reduction"), [("token_mean", "mean"), ("token_sum", "sum")]
)
def test_class_weights_are_torchs(aggregation, reduction):
    logits, ids = [[0.3, -1.0, 2.0], [1.0, 0.5, -0.2]], [2, 1]
    expected = torch.nn.functional.cross_entropy(
        torch.tensor(logits),
        torch.tensor(ids),
        torch.tensor([1.0, 1.5, 2.0]),
        reduction=reduction,
        label_smoothing=0.1,
    )
    loss = CrossEntropy(smoothing=0.1, class_slope=0.5, aggregation=aggregation)
    assert value(loss, {"logits": [logits], "token_ids": ids}) == pytest.approx(float(expected))

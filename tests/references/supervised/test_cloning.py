import math

import pytest
from reference_cases import gradient, value

from rlparity.references import BehaviourCloning
from rlparity.references.supervised.cloning import ChosenLikelihood, MinorSFT, WeightedCloning


@pytest.mark.parametrize(("over_tokens", "odds"), [("sum", 9), ("mean", 3)])
def test_minor_sft_is_the_log_loss_of_a_rows_ratio(over_tokens, odds):
    case = {"logp": [[-1.0, -1.0], [-2.0]], "ref_logp": [[-1 - math.log(3)] * 2, [-2.0]]}
    rows = [math.log(1 + 1 / odds), math.log(2)]
    for reduction, expected in [("none", rows), ("sum", sum(rows)), ("mean", sum(rows) / 2)]:
        reference = MinorSFT(beta=1.0, over_tokens=over_tokens, reduction=reduction)
        assert value(reference, case) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("conventions", "slopes"),
    [
        ({"weight": "p"}, [-0.2, -0.9]),
        ({"weight": "p(1-p)"}, [-0.16, -0.09]),
        ({"weight": "p(1-p)", "cutoff": 0.5}, [-0.16, 0]),
    ],
)
def test_weighted_cloning_sends_no_gradient_through_its_weight(conventions, slopes):
    cloning = WeightedCloning(**conventions, aggregation="token_sum")
    assert gradient(cloning, {"logp": [[math.log(0.2), math.log(0.9)]]}) == pytest.approx(slopes)


def test_behaviour_cloning_is_the_negative_log_likelihood():
    cloning, case = BehaviourCloning(aggregation="token_mean"), {"logp": [[-1.0, -2.0], [-6.0]]}
    assert value(cloning, case) == pytest.approx(3)
    assert gradient(cloning, case) == pytest.approx([-1 / 3] * 3)


def test_chosen_likelihood_ignores_the_rejected_rows():
    case = {"logp": [[-1.0, -2.0], [-9.0], [-6.0], [-9.0]]}
    by_row = ChosenLikelihood(aggregation="seq_mean_token_mean")
    assert value(ChosenLikelihood(aggregation="token_mean"), case) == pytest.approx(3.0)
    assert gradient(by_row, case) == pytest.approx([-0.25, -0.25, 0, -0.5, 0])

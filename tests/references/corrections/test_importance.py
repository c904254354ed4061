import math
from math import log

import pytest
from reference_cases import gradient, value, with_ratios

from rlparity.references import Reinforce
from rlparity.references.core.combinators import Reweighted
from rlparity.references.corrections.importance import GatedRatio, ImportanceWeight
from rlparity.references.corrections.rejection import RatioRejection

RATIOS = [[0.5, 8.0], [1.5]]
MISMATCHED = {
    "old_logp": [[-3.0] * len(row) for row in RATIOS],
    "rollout_logp": [[-3.0 - math.log(ratio) for ratio in row] for row in RATIOS],
}


# Total variations 0.4 and 0; binary KLs 0.5 · log(25/9) = 0.511 and 0; ratios 1.8 and 1.
MISMATCH = {"rollout_logp": [[log(0.5), log(0.2)]], "old_logp": [[log(0.9), log(0.2)]]}


@pytest.mark.parametrize(
    ("conventions", "expected"),
    [
        ({}, [0.5, 5, 1.5]),
        ({"level": "row_sum"}, [4, 4, 1.5]),
        ({"level": "row_mean"}, [2, 2, 1.5]),
        ({"low": 1.0}, [0, 0, 1.5]),
        ({"log_bound": math.log(1.6)}, [1 / 1.6, 1.6, 1.5]),
        ({"normalised": True}, [1.5 / 7, 15 / 7, 4.5 / 7]),
        ({"normalised": True, "least_mean": 3.0}, [0.5, 5, 1.5]),
        ({"normalised": True, "level": "row_sum"}, [4 / 2.75, 4 / 2.75, 1.5 / 2.75]),
    ],
)
def test_importance_weights(conventions, expected):
    assert value(ImportanceWeight(high=5.0, **conventions), MISMATCHED) == pytest.approx(expected)


def test_a_weight_that_depends_on_the_policy_carries_no_gradient():
    weight = ImportanceWeight(high=2.0, between="new_and_old")
    loss = Reweighted(loss=Reinforce(aggregation="token_mean"), weight=weight)
    assert gradient(loss, with_ratios([[0.5, 3.0]], [1.0])) == pytest.approx([-0.25, -1])


def test_tokens_of_a_row_that_passes_its_gate_keep_their_own_ratios():
    def gated(high):  # The row's geometric mean is 1.342.
        return value(GatedRatio(gate=RatioRejection(level="row_mean", high=high)), MISMATCH)

    assert gated(1.4) == pytest.approx([1.8, 1.0])
    assert gated(1.3) == [0, 0]

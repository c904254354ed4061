from math import exp, log

import pytest
from reference_cases import value, with_ratios

from rlparity.references.logged.clipping import ClippedShare, share_clipped
from rlparity.references.logged.mismatch import EngineGap, Perplexity
from rlparity.references.logged.pairs import ImplicitReward, ResponseLogProb

MEAN = {"aggregation": "token_mean"}
# The rows' geometric means are 1.26 and 1.
RATIOS = with_ratios([[2.0, 2.0, 0.5], [4.0, 0.25]], [1.0, -1.0])
# ρ is 2 and 2 in the first row, and ½ in the second.
ENGINES = {
    "old_logp": [[-1.0, -3.0], [-1.0]],
    "rollout_logp": [[-1 - log(2), -3 - log(2)], [log(2) - 1]],
}
PAIR = {"logp": [[-1.0, -1.0], [-3.0]], "ref_logp": [[-1.25, -1.75], [-1.0]]}


@pytest.mark.parametrize(
    ("reference", "case", "expected"),
    [
        (share_clipped(0.2, 0.2), RATIOS, 3 / 5),
        (share_clipped(0.2, 0.2, where="anywhere"), RATIOS, 1),
        (share_clipped(0.2, 0.3, level="row_mean"), RATIOS, 0),
        (share_clipped(0.2, 0.2, level="row_mean"), RATIOS, 3 / 5),
        (ClippedShare(cap=1.5, where="A < 0", **MEAN), RATIOS, 1 / 5),
        (EngineGap(estimator="k1", **MEAN), ENGINES, -log(2) / 3),
        (EngineGap(estimator="k3", **MEAN), ENGINES, (1.5 - log(2)) / 3),
        (EngineGap(estimator="chi2", **MEAN), ENGINES, (3 + 3 - 0.75) / 3),
        (Perplexity(of="old_logp"), ENGINES, (exp(2) + exp(1)) / 2),
        (Perplexity(of="rollout_logp", log=True), ENGINES, 1.5),
        (Perplexity(of="their ratio"), ENGINES, (0.5 + 2) / 2),
        (ImplicitReward(beta=0.5, of="rejected"), PAIR, -1),
        (ImplicitReward(beta=0.5, of="margins"), PAIR, 1.5),
        (ResponseLogProb(of="chosen"), PAIR, -2),
        (ResponseLogProb(of="rejected"), PAIR, -3),
    ],
    ids=lambda each: "" if isinstance(each, dict) else repr(each),
)
def test_worked_values(reference, case, expected):
    assert value(reference, case) == pytest.approx(expected)

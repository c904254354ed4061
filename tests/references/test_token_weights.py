from math import log

import pytest
from reference_cases import value

from rlparity.references.importance import RatioRejection
from rlparity.references.token_weights import BinaryTrustRegion, GatedRatio, HighEntropyTokens

# Total variations 0.4 and 0; binary KLs 0.5 · log(25/9) = 0.511 and 0; ratios 1.8 and 1.
MISMATCH = {"rollout_logp": [[log(0.5), log(0.2)]], "old_logp": [[log(0.9), log(0.2)]]}


def test_high_entropy_tokens_are_chosen_over_the_whole_batch():
    case = {"entropy": [[0.1, 0.4], [0.5, 0.2, 0.9]]}
    assert value(HighEntropyTokens(fraction=0.4), case) == [0, 0, 1, 0, 1]


@pytest.mark.parametrize(
    ("divergence", "level", "high", "kept"),
    [
        ("total_variation", "token", 0.39, [0, 1]),
        ("total_variation", "token", 0.41, [1, 1]),
        ("kl", "token", 0.50, [0, 1]),
        ("kl", "token", 0.52, [1, 1]),
        ("kl", "row_mean", 0.25, [0, 0]),
        ("kl", "row_mean", 0.26, [1, 1]),
    ],
)
def test_binary_trust_region(divergence, level, high, kept):
    assert value(BinaryTrustRegion(divergence=divergence, level=level, high=high), MISMATCH) == kept


def test_tokens_of_a_row_that_passes_its_gate_keep_their_own_ratios():
    def gated(high):  # The row's geometric mean is 1.342.
        return value(GatedRatio(gate=RatioRejection(level="row_mean", high=high)), MISMATCH)

    assert gated(1.4) == pytest.approx([1.8, 1.0])
    assert gated(1.3) == [0, 0]

import pytest
from reference_cases import gradient, value

from rlparity.references import Entropy
from rlparity.references.regularisers.entropy import HighEntropyTokens


def test_entropy_aggregates_what_the_model_gives():
    entropy, case = Entropy(aggregation="seq_mean_token_mean"), {"entropy": [[1.0, 3.0], [4.0]]}
    assert value(entropy, case) == pytest.approx(3)
    assert gradient(entropy, case, "entropy") == pytest.approx([0.25, 0.25, 0.5])


def test_high_entropy_tokens_are_chosen_over_the_whole_batch():
    case = {"entropy": [[0.1, 0.4], [0.5, 0.2, 0.9]]}
    assert value(HighEntropyTokens(fraction=0.4), case) == [0, 0, 1, 0, 1]

from reference_cases import value

from rlparity.references import GRPOAdvantage
from rlparity.references.advantages.filtering import ZeroAdvantageFilter

CASE = {
    "logp": [[0.0], [0.0], [0.0], [0.0, 0.0], [0.0]],
    "rewards": [0.1, 0.1, 0.1, 1.0, 0.0],
    "group": [0, 0, 0, 1, 1],
}


def test_a_tied_group_is_dropped_though_its_mean_is_rounded():
    assert value(ZeroAdvantageFilter(advantage=GRPOAdvantage(std=None)), CASE) == [0, 0, 0, 1, 1, 1]


def test_without_advantages_every_row_is_kept():
    assert value(ZeroAdvantageFilter(advantage=None), CASE) == [1] * 6

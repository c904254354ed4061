import torch
from reference_cases import tokens_of, value

from rlparity.references import GRPOAdvantage
from rlparity.references.advantages.filtering import AmongScored, ZeroAdvantageFilter

CASE = {
    "logp": [[0.0], [0.0], [0.0], [0.0, 0.0], [0.0]],
    "rewards": [0.1, 0.1, 0.1, 1.0, 0.0],
    "group": [0, 0, 0, 1, 1],
}


def test_a_tied_group_is_dropped_though_its_mean_is_rounded():
    assert value(ZeroAdvantageFilter(advantage=GRPOAdvantage(std=None)), CASE) == [0, 0, 0, 1, 1, 1]


def test_without_advantages_every_row_is_kept():
    assert value(ZeroAdvantageFilter(advantage=None), CASE) == [1] * 6


def test_a_row_with_no_reward_gets_0_and_stays_out_of_the_baseline():
    tokens = tokens_of(
        {"rewards": [1.0, 9.0, 0.0], "group": [7, 7, 7]}, scored=torch.tensor([True, False, True])
    )
    assert AmongScored(inner=GRPOAdvantage(std=None))(tokens).value.tolist() == [0.5, 0.0, -0.5]

from reference_cases import value

from rlparity.references import GRPOAdvantage
from rlparity.references.advantages.whole_rows import AtEachToken, EveryToken, FinishedResponses

RESPONSES = {"response": [[5, 1], [7, 8, 9], [0, 4, 0]], "truncated": [0, 1, 1]}


def test_each_token_gets_the_advantage_of_its_row():
    case = {"logp": [[0.0, 0.0], [], [0.0]], "rewards": [1.0, 2.0, 6.0], "group": [0, 0, 0]}
    assert value(AtEachToken(inner=GRPOAdvantage(std=None)), case) == [-2, -2, 3]


def test_a_truncated_response_loses_all_its_tokens():
    assert value(FinishedResponses(), RESPONSES) == [1, 1, 0, 0, 0, 0, 0, 0]


def test_another_id_finishes_a_response_only_at_its_end():
    assert value(FinishedResponses(other_end=0.0), RESPONSES) == [1, 1, 0, 0, 0, 1, 1, 1]
    assert value(FinishedResponses(other_end=4.0), RESPONSES) == [1, 1, 0, 0, 0, 0, 0, 0]


def test_without_a_filter_every_token_stays():
    assert value(EveryToken(), RESPONSES) == [1] * 8

import math

import pytest
from reference_cases import value

from rlparity.references import GRPOAdvantage
from rlparity.references.estimators import (
    DecoupledAdvantage,
    GPGAdvantage,
    KLPenalisedReward,
    OPOAdvantage,
    OptimalTokenBaseline,
    PassAtKAdvantage,
    ReMaxAdvantage,
)


def test_remax_subtracts_the_greedy_reward():
    case = {"rewards": [1.0, 0.0], "greedy_rewards": [0.25, 1.0]}
    assert value(ReMaxAdvantage(), case) == [0.75, -1]


@pytest.mark.parametrize(("singleton", "alone"), [("zero", 0), ("reward", 5)])
def test_opo_weights_the_baseline_by_length(singleton, alone):
    case = {"logp": [[0.0] * 3, [0.0], [0.0]], "rewards": [1.0, 5.0, 0.0], "group": [4, 9, 4]}
    assert value(OPOAdvantage(singleton=singleton), case) == pytest.approx([0.25, alone, -0.75])


@pytest.mark.parametrize(("conventions", "lead"), [({}, 2), ({"std": "sample", "eps": 2.0}, 0.5)])
def test_pass_at_k_credits_only_a_sole_best(conventions, lead):
    case = {"rewards": [0.0, 4.0, 2.0, 1.0, 1.0, 0.0], "group": [0, 0, 0, 1, 1, 1]}
    assert value(PassAtKAdvantage(**conventions), case) == pytest.approx([0, lead, 0, 0, 0, 0])


@pytest.mark.parametrize(
    ("counts", "alpha"), [("rows_of_unequal_groups", 2), ("rows_with_nonzero_reward", 4 / 3)]
)
def test_gpg_makes_up_for_groups_of_equal_rewards(counts, alpha):
    case = {"rewards": [1.0, 0.0, 1.0, 1.0], "group": [0, 0, 1, 1]}
    assert value(GPGAdvantage(counts=counts), case) == pytest.approx([alpha / 2, -alpha / 2, 0, 0])


def test_decoupled_rewards_count_by_weight_and_not_by_size():
    case = {"rewards": [1.0, 0.0], "second_rewards": [0.0, 100.0], "group": [0, 0]}
    advantage = DecoupledAdvantage(each=GRPOAdvantage(std="population"), first_weight=3.0)
    assert value(advantage, case) == pytest.approx([2, -2])


@pytest.mark.parametrize(("alone", "tail", "other_group"), [("reward", 1, 7), ("zero", 0, 0)])
def test_the_token_baseline_weights_returns_by_accumulated_energy(alone, tail, other_group):
    # At p = 1/2 a token's energy is its Σπ². The first two rows accumulate 0.3, 0.6 and 0.5, 0.9.
    case = {
        "token_rewards": [[0.0, 0.0, 1.0], [0.0, 0.0], [7.0]],
        "old_logp": [[math.log(0.5)] * length for length in (3, 2, 1)],
        "sum_pi_squared": [[0.3, 0.3, 0.3], [0.5, 0.4], [0.3]],
        "group": [1, 1, 0],
    }
    expected = [1 - 3 / 8, 1 - 0.4, tail, -3 / 8, -0.4, other_group]
    assert value(OptimalTokenBaseline(alone=alone), case) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("conventions", "estimate"),
    [({}, -2), ({"estimator": "k3"}, math.exp(2) - 3), ({"estimator": "k3", "cap": 4.0}, 4)],
)
def test_the_kl_penalty_is_taken_from_each_tokens_reward(conventions, estimate):
    case = {"token_rewards": [[1.0]], "old_logp": [[-3.0]], "ref_logp": [[-1.0]]}
    penalised = KLPenalisedReward(beta=0.5, **conventions)
    assert value(penalised, case) == pytest.approx([1 - estimate / 2])

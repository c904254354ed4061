import pytest
import torch
from reference_cases import finite_differences, gradient, random_case, tokens_of, value

from rlparity.references import IPO, KL, PPO, BehaviourCloning, Scaled, Sum
from rlparity.references.advantages.baselines import BatchCentredReward
from rlparity.references.core.combinators import (
    AfterTheFirst,
    AsAReward,
    AtHalfTheProbability,
    BeforeTheLast,
    Clipped,
    Prioritised,
    Reweighted,
    WeightedComponent,
    WithinLength,
)
from rlparity.references.corrections.importance import ImportanceWeight
from rlparity.references.preference.dpo import FDPO
from rlparity.references.supervised.cloning import ChosenLikelihood

CASE = {"logp": [[-1.0, -3.0]], "ref_logp": [[-2.0, -1.0]]}
CLONING = BehaviourCloning(aggregation="token_mean")
REWARDS = {"rewards": [1.0, 2.0, 6.0], "group": [0, 0, 1]}


def test_a_sum_of_scaled_losses_adds_values_and_gradients():
    penalty = Scaled(inner=KL(estimator="k2", aggregation="token_sum"), factor=0.1)
    assert value(Sum(first=CLONING, second=penalty), CASE) == pytest.approx(2.25)
    assert gradient(Sum(first=CLONING, second=penalty), CASE) == pytest.approx([-0.4, -0.7])


def test_terms_that_cancel_keep_the_scale_of_their_rounding_error():
    nothing = Sum(first=CLONING, second=Scaled(inner=CLONING, factor=-1.0))(tokens_of(CASE))
    assert nothing.value.item() == 0
    assert nothing.scale.item() == pytest.approx(2 * 2.1)
    assert nothing.weights.tolist() == pytest.approx([1, 1])


def test_a_token_of_weight_zero_leaves_its_components_denominator():
    case = {"logp": [[-1.0, -7.0], [-2.0]], "share": [[0.5, 0.0], [2.0]]}
    reference = WeightedComponent(inner=BehaviourCloning(aggregation="token_mean"), weights="share")
    assert value(reference, case) == pytest.approx(4.5 / 2)
    assert gradient(reference, case) == pytest.approx([-0.25, 0, -1])


def test_reweighted_ppo_matches_finite_differences():
    ppo = PPO(clip_low=0.2, clip_high=0.2, aggregation="seq_mean_token_mean")
    loss, batch = Reweighted(loss=ppo, weight=ImportanceWeight(high=2.0)), random_case()
    batch["rollout_logp"] = batch["ref_logp"]
    assert gradient(loss, batch) == pytest.approx(finite_differences(loss, batch), abs=1e-6)


def test_clipping_takes_either_bound_or_none():
    assert value(Clipped(inner=BatchCentredReward(), low=-1.5, high=2), REWARDS) == [-1.5, -1, 2]
    assert value(Clipped(inner=BatchCentredReward()), REWARDS) == pytest.approx([-2, -1, 3])


def test_at_half_the_probability_the_ratios_stay():
    case = {"logp": [[-1.0]], "old_logp": [[-1.5]], "advantages": [[1.0]]}
    ppo = PPO(clip_low=None, clip_high=None, aggregation="token_mean")
    assert value(AtHalfTheProbability(inner=ppo), case) == pytest.approx(value(ppo, case))
    likelihood = AtHalfTheProbability(inner=BehaviourCloning(aggregation="token_mean"))
    assert value(likelihood, case) == pytest.approx(1.693147)


@pytest.mark.parametrize(("aggregation", "expected"), [("token_sum", 3.5), ("token_mean", 1.75)])
def test_priorities_weigh_each_term_and_a_mean_divides_by_their_sum(aggregation, expected):
    case = {"logp": [[-1.0, -2.0]], "priority": [[0.5, 1.5]]}
    assert value(Prioritised(inner=BehaviourCloning(aggregation=aggregation)), case) == expected


def test_a_cost_as_a_reward_gives_the_gradient_of_its_score_function():
    policy = PPO(clip_low=0.2, clip_high=0.2, aggregation="token_sum")
    loss = AsAReward(policy=policy, cost=KL(estimator="k1", aggregation="token_sum"))
    case = {"logp": [[-1.0, -3.0]], "old_logp": [[-1.0, -3.0]], "ref_logp": [[-3.0, -2.0]]}
    assert gradient(loss, case) == pytest.approx([2.0, -1.0])


def test_a_limit_on_the_length_counts_the_prompt_and_may_leave_a_row_nothing():
    prompts = torch.tensor([[5, -1, -1], [5, 6, -1], [5, 6, 7]])
    tokens = tokens_of({"logp": [[-1.0, -2.0, -50.0], [-6.0, -50.0], [-50.0]]}, prompt=prompts)
    assert float(WithinLength(inner=CLONING, limit=3)(tokens).value) == pytest.approx(3.0)
    by_row = WithinLength(inner=BehaviourCloning(aggregation="per_row_mean"), limit=3)
    assert by_row(tokens).value.tolist() == pytest.approx([1.5, 6.0, 0.0])


@pytest.mark.parametrize(
    "loss",
    [
        IPO(beta=0.5, over_tokens="mean"),
        FDPO(beta=0.5, tail_weight=0.3),
        ChosenLikelihood(aggregation="token_mean"),
    ],
    ids=repr,
)
def test_a_loss_on_cut_pairs_is_that_of_the_shorter_pairs(loss):
    case = random_case(lengths=(5, 1, 2, 4))
    tokens = tokens_of(case, prompt=torch.zeros(4, 1, dtype=torch.long))
    shorter = {name: [row[:3] for row in rows] for name, rows in case.items()}
    assert float(WithinLength(inner=loss, limit=4)(tokens).value) == pytest.approx(
        value(loss, shorter)
    )


def test_each_rows_last_token_is_left_out():
    loss = BeforeTheLast(inner=BehaviourCloning(aggregation="per_row_mean"))
    assert value(loss, {"logp": [[-1.0, -2.0, -50.0], [-50.0]]}) == pytest.approx([1.5, 0.0])


def test_skipped_tokens_count_in_no_rows_mean():
    loss = AfterTheFirst(inner=BehaviourCloning(aggregation="per_row_mean"), count=1)
    assert value(loss, {"logp": [[-50.0, -1.0, -2.0], [-50.0]]}) == pytest.approx([1.5, 0.0])

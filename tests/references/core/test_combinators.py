import pytest
from reference_cases import finite_differences, gradient, random_case, tokens_of, value

from rlparity.references import KL, PPO, BehaviourCloning, Scaled, Sum
from rlparity.references.advantages.baselines import BatchCentredReward
from rlparity.references.core.combinators import (
    AsAReward,
    AtHalfTheProbability,
    Clipped,
    Prioritised,
    Reweighted,
    WeightedComponent,
)
from rlparity.references.corrections.importance import ImportanceWeight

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

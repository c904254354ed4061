import pytest
from reference_cases import finite_differences, gradient, random_case, value

from rlparity.references import PPO, BehaviourCloning, Entropy, Reinforce
from rlparity.references.policy.expert_mix import ExpertMix, OnOwnRows, warm_up_then_cosine


def test_each_part_of_a_mix_is_averaged_over_its_own_rows():
    mix = ExpertMix(
        policy=Reinforce(aggregation="token_mean"),
        cloning=BehaviourCloning(aggregation="seq_mean_token_mean"),
        mu=0.25,
    )
    logp = [[-1.0], [-2.0, -4.0], [-3.0, -7.0]]
    case = {"logp": logp, "advantages": [[9.0], [2.0, 2.0], [9.0, 9.0]], "expert": [1, 0, 1]}
    assert value(mix, case) == pytest.approx(0.75 * 6 + 0.25 * 3)
    assert gradient(mix, case) == pytest.approx([-1 / 8, -0.75, -0.75, -1 / 16, -1 / 16])


@pytest.mark.parametrize(("expert", "mean"), [([0, 1], 2), ([1, 1], 0)])
def test_own_rows_leave_the_experts_out(expert, mean):
    own = OnOwnRows(inner=Entropy(aggregation="seq_mean_token_mean", empty_rows="count"))
    assert value(own, {"entropy": [[1.0, 3.0], [8.0]], "expert": expert}) == pytest.approx(mean)


def test_the_gradient_of_a_mix_matches_finite_differences():
    policy = PPO(clip_low=0.2, clip_high=0.2, aggregation="token_mean")
    mix = ExpertMix(policy=policy, cloning=BehaviourCloning(aggregation="token_mean"), mu=0.1)
    case = random_case() | {"expert": [0, 1, 0, 1]}
    assert gradient(mix, case) == pytest.approx(finite_differences(mix, case), abs=1e-7)


def test_the_schedule_rises_to_its_peak_and_falls_to_its_valley():
    weights = [warm_up_then_cosine(step, 2, 3, 0.9, 0.1) for step in range(7)]
    assert weights == pytest.approx([0, 0.45, 0.9, 0.7, 0.3, 0.1, 0.1])
    assert warm_up_then_cosine(0, 0, 0, 0.9, 0.1) == pytest.approx(0.1)

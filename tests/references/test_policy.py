import math

import pytest
from reference_cases import finite_differences, gradient, random_case, value, with_ratios

from rlparity.references import CISPO, DPPO, PPO, SAPO, Reinforce

GRPO = PPO(clip_low=0.2, clip_high=0.2, aggregation="seq_mean_token_mean")


def moved(before, now, advantage):
    return {
        "logp": [[math.log(now)]],
        "old_logp": [[math.log(before)]],
        "advantages": [[advantage]],
    }


def test_reinforce_weighs_each_log_prob_by_its_advantage():
    case = {"logp": [[-1.0, -2.0]], "advantages": [[3.0, -1.0]]}
    assert value(Reinforce(aggregation="token_mean"), case) == pytest.approx(0.5)
    assert gradient(Reinforce(aggregation="token_mean"), case) == pytest.approx([-1.5, 0.5])


@pytest.mark.parametrize(
    ("advantage", "loss", "slopes"), [(1.0, -0.85, [-0.25, 0]), (-1.0, 1.4, [0, 1])]
)
def test_grpo_clips_only_the_side_that_the_advantage_favours(advantage, loss, slopes):
    case = with_ratios([[0.5, 2.0]], [advantage])
    assert value(GRPO, case) == pytest.approx(loss)
    assert gradient(GRPO, case) == pytest.approx(slopes)


def test_ppo_keeps_its_two_clip_ranges_apart():
    ppo = PPO(clip_low=0.1, clip_high=0.28, aggregation="per_token")
    case = with_ratios([[1.25, 1.3], [0.95, 0.85]], [1.0, -1.0])
    assert value(ppo, case) == pytest.approx([-1.25, -1.28, 0.95, 0.9])


def test_ppo_without_bounds_is_importance_sampling():
    ppo = PPO(clip_low=None, clip_high=None, aggregation="per_token")
    assert value(ppo, with_ratios([[5.0, 0.1]], [[1.0, -1.0]])) == pytest.approx([-5.0, 0.1])


def test_dual_clip_binds_only_negative_advantages():
    ppo = PPO(clip_low=0.2, clip_high=None, dual_clip=3.0, aggregation="per_token")
    case = with_ratios([[5.0, 2.0], [5.0]], [-2.0, 2.0])
    assert value(ppo, case) == pytest.approx([6.0, 4.0, -10.0])
    assert gradient(ppo, case) == pytest.approx([0.0, 4.0, -10.0])


def test_ppo_keeps_the_whole_gradient_on_the_inactive_edge():
    assert gradient(GRPO, with_ratios([[0.8], [1.2]], [1.0, -1.0])) == pytest.approx([-0.4, 0.6])


def test_cispo_keeps_a_gradient_on_clipped_tokens():
    cispo = CISPO(clip_high=0.2, aggregation="token_sum")
    case = with_ratios([[0.5, 2.0]], [1.0], logp=-2.0)
    assert value(cispo, case) == pytest.approx(2 * (0.5 + 1.2))
    assert gradient(cispo, case) == pytest.approx([-0.5, -1.2])


def test_cispo_clips_the_weight_whatever_the_sign_of_the_advantage():
    cispo = CISPO(clip_low=0.3, clip_high=0.2, aggregation="token_sum")
    assert gradient(cispo, with_ratios([[0.5, 2.0]], [-1.0])) == pytest.approx([0.7, 1.2])


def test_sapo_has_the_policy_gradient_on_policy_whatever_the_temperature():
    sapo = SAPO(tau_positive=1.0, tau_negative=4.0, aggregation="per_token")
    case = with_ratios([[1.0, 1.0]], [[3.0, -3.0]])
    assert value(sapo, case) == pytest.approx([-6.0, 1.5])
    assert gradient(sapo, case) == pytest.approx([-3.0, 3.0])


def test_sapo_fades_the_gradient_by_a_squared_hyperbolic_secant():
    sapo = SAPO(tau_positive=2.0, tau_negative=4.0, aggregation="token_sum")
    assert gradient(sapo, with_ratios([[2.0]], [1.0])) == pytest.approx([-2 / math.cosh(1.0) ** 2])


@pytest.mark.parametrize(
    ("before", "now", "advantage", "loss"),
    [(0.3, 0.6, 1.0, 0.0), (0.3, 0.6, -1.0, 2.0), (0.6, 0.3, 1.0, -0.5), (0.6, 0.3, -1.0, 0.0)],
)
def test_dppo_gates_by_the_sign_of_the_advantage(before, now, advantage, loss):
    dppo = DPPO(mask_low=0.2, mask_high=0.2, aggregation="token_sum")
    assert value(dppo, moved(before, now, advantage)) == pytest.approx(loss)
    assert gradient(dppo, moved(before, now, advantage)) == pytest.approx([loss])


def test_dppo_gates_on_probabilities_and_not_on_ratios():
    dppo = DPPO(mask_low=0.2, mask_high=0.2, adv_tau=0.5, aggregation="token_sum")
    assert value(dppo, moved(0.001, 0.1, 1.0)) == pytest.approx(-50.0)


def test_a_token_that_dppo_gates_keeps_its_kl_term():
    dppo = DPPO(mask_low=0.2, mask_high=0.2, kl_tau=0.1, aggregation="token_sum")
    assert value(dppo, moved(0.3, 0.6, 1.0)) == pytest.approx(0.1 * math.log(2) ** 2)
    assert gradient(dppo, moved(0.3, 0.6, 1.0)) == pytest.approx([0.2 * math.log(2)])


def test_very_wide_bounds_switch_the_gate_of_dppo_off():
    dppo = DPPO(mask_low=1.0, mask_high=1.0, aggregation="per_token")
    assert value(dppo, moved(0.01, 0.99, 1.0)) == pytest.approx([-99.0])
    assert value(dppo, moved(0.99, 0.01, -1.0)) == pytest.approx([1 / 99])


@pytest.mark.parametrize(
    "reference",
    [
        Reinforce(aggregation="seq_mean_token_sum"),
        PPO(clip_low=0.2, clip_high=0.28, dual_clip=1.5, aggregation="token_mean"),
        SAPO(tau_positive=1.0, tau_negative=1.05, aggregation="seq_mean_token_mean"),
        DPPO(mask_low=0.05, mask_high=0.05, kl_tau=0.1, aggregation="token_sum"),
    ],
    ids=repr,
)
def test_gradients_match_finite_differences(reference):
    case = random_case()
    assert gradient(reference, case) == pytest.approx(finite_differences(reference, case), abs=1e-7)

import math

import pytest
from control_steps import LOG_DENSITY_AT_MEAN, MEAN, assert_trains_only, gradient, value
from reference_cases import tokens_of

from rlparity.references.control.on_policy import (
    AdaptedBeta,
    AgainstTheProximal,
    CriticLoss,
    DecoupledSurrogate,
    EntropyBonus,
    KLPenalty,
    PolicyGradient,
    Surrogate,
)

LOGP = LOG_DENSITY_AT_MEAN - 0.5


def with_ratios(ratios, advantages):
    return {
        "observation": [[1.0]] * len(ratios),
        "action": [[0.5]] * len(ratios),
        "old_logp": [LOGP - math.log(ratio) for ratio in ratios],
        "advantages": advantages,
    }


OLD_POLICY = {"old_loc": [[0.5]], "old_scale": [[1.0]]}  # a KL of 1/2
SCHEDULE = AdaptedBeta(beta=3.0, target=0.01)


def test_the_policy_gradient_moves_the_mean_towards_a_good_action():
    assert value(PolicyGradient(**MEAN), advantages=[2.0]) == pytest.approx(-2 * LOGP)
    assert gradient(PolicyGradient(**MEAN), "actor", advantages=[2.0])[0] == pytest.approx(2.0)


def test_the_surrogate_clips_only_in_the_direction_of_the_advantage():
    steps = with_ratios([2.0, 2.0, 0.5, 0.5], [1.0, -1.0, 1.0, -1.0])
    terms = value(Surrogate(clip=0.2, aggregation="per_token"), **steps)
    assert terms == pytest.approx([-1.2, 2.0, -0.5, 0.8])


@pytest.mark.parametrize(("std", "size"), [("sample", 0.5**0.5), ("population", 1.0)])
def test_the_surrogate_standardises_advantages(std, size):
    surrogate = Surrogate(clip=None, std=std, aggregation="per_token")
    assert value(surrogate, **with_ratios([1.0, 1.0], [3.0, 7.0])) == pytest.approx([size, -size])


@pytest.mark.parametrize(("target", "beta"), [(0.33, 6.0), (0.34, 3.0), (0.74, 3.0), (0.76, 1.5)])
def test_beta_adapts_outside_a_factor_of_one_and_a_half(target, beta):
    assert value(AdaptedBeta(beta=3.0, target=target), **OLD_POLICY) == beta


def test_the_kl_penalty_uses_beta_as_it_was_before_adapting():
    step = with_ratios([2.0], [0.0]) | OLD_POLICY
    right = KLPenalty(schedule=SCHEDULE, **MEAN)
    assert value(right, **step) == pytest.approx(1.5)
    assert gradient(right, "actor", **step)[0] == pytest.approx(3.0)


def test_entropy_of_a_unit_normal():
    assert value(EntropyBonus(coefficient=0.1, **MEAN)) == pytest.approx(-0.14189385)


@pytest.mark.parametrize(("returns", "loss"), [(3.0, 0.5 * 1.5**2), (0.0, 0.5 * 2.0**2)])
def test_the_clipped_critic_takes_the_worse_of_two_errors(returns, loss):
    critic = CriticLoss(distance="l2", coefficient=0.5, clip=0.5, **MEAN)
    assert value(critic, values=[1.0], returns=[returns]) == pytest.approx(loss)


@pytest.mark.parametrize(
    ("reference", "weights"),
    [
        (PolicyGradient(**MEAN), "actor"),
        (Surrogate(clip=0.2, std="sample", **MEAN), "actor"),
        (KLPenalty(schedule=SCHEDULE, **MEAN), "actor"),
        (EntropyBonus(coefficient=0.1, **MEAN), "actor"),
        (CriticLoss(distance="smooth_l1", clip=0.3, **MEAN), "critic"),
    ],
)
def test_gradients(reference, weights):
    assert_trains_only(reference, weights)


def test_each_agent_of_a_team_is_standardised_apart():
    tokens = tokens_of({"advantages": [[1.0, 3.0], [100.0, 500.0]]})
    advantages, _ = Surrogate(clip=None, std="population", agents=2, **MEAN).standardised(tokens)
    assert advantages.tolist() == pytest.approx([-1, 1, -1, 1])


def test_a_cap_on_the_ratio_rescales_the_gradient_and_does_not_stop_it():
    capped, steps = DecoupledSurrogate(clip=None, cap=2.0, **MEAN), with_ratios([8.0], [1.0])
    plain = gradient(Surrogate(clip=None, **MEAN), "actor", **steps)
    assert value(capped, **steps) == pytest.approx(-2.0)
    assert gradient(capped, "actor", **steps) == pytest.approx([each / 4 for each in plain])


def test_the_clip_is_around_the_proximal_policy():
    # Its mean is the action, so the policy's ratio to it is e^−½.
    loss = DecoupledSurrogate(clip=0.2, proximal=1 / 3, aggregation="per_token")
    terms = value(loss, **with_ratios([3.0, 3.0], [1.0, -1.0]))
    assert terms == pytest.approx([-3.0, 0.8 * 3 * math.exp(0.5)])


def test_a_proximal_policy_that_is_the_policy_leaves_no_kl():
    penalty = KLPenalty(schedule=SCHEDULE, **MEAN)
    steps = with_ratios([1.0], [0.0]) | OLD_POLICY
    assert value(penalty, **steps) == pytest.approx(3 / 2)
    assert value(AgainstTheProximal(inner=penalty, proximal=1.0), **steps) == pytest.approx(0)
    assert value(AgainstTheProximal(inner=penalty, proximal=1 / 3), **steps) == pytest.approx(3 / 2)

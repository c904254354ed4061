import math

import pytest
from control_steps import LOG_DENSITY_AT_MEAN, MEAN, assert_trains_only, gradient, value

from rlparity.references.control.off_policy import (
    DDPGCritic,
    DeterministicActor,
    SoftActor,
    SoftCritic,
    SoftEntropy,
    SoftValue,
    SquashedActor,
    SquashedCritic,
    SquashedTemperature,
    TD3Critic,
    Temperature,
)

BELLMAN = {"gamma": 0.5, "distance": "l2", **MEAN}
SAMPLE_LOGP = LOG_DENSITY_AT_MEAN - 0.5


def test_the_deterministic_actor_follows_the_first_critic():
    assert value(DeterministicActor(**MEAN)) == pytest.approx(-(1 + 2 * 0.8))


def test_ddpg_bootstraps_after_truncation_but_not_after_termination():
    critic, bootstrapped = DDPGCritic(**BELLMAN), (2 - (1 + 0.5 * 2.6)) ** 2
    assert value(critic) == value(critic, truncated=[True]) == pytest.approx(bootstrapped)
    assert value(critic, terminated=[True]) == pytest.approx(1.0)


def test_ddpg_without_a_target_actor_acts_with_the_actor():
    action = 2 * 0.8 / (1 + 0.8**2)  # tanh 2x
    loss = (2 - (1 + 0.5 * (2 + action))) ** 2
    assert value(DDPGCritic(target_actor=False, **BELLMAN)) == pytest.approx(loss)


@pytest.mark.parametrize(("noise", "action"), [(-1.0, 0.4), (-9.0, 0.1), (9.0, 1.0)])
def test_td3_clips_the_noise_and_then_the_action(noise, action):
    critic = TD3Critic(policy_noise=0.2, noise_clip=0.5, **BELLMAN)
    assert value(critic, next_noise=[[noise]]) == pytest.approx(
        2 * (2 - (1 + 0.5 * (2 + action))) ** 2
    )


def test_the_soft_backup_takes_the_lesser_critic_and_adds_entropy():
    # a′ = 3 − 2 = 1, where the target critics give 3 and 4.
    soft = 3 - 0.5 * (LOG_DENSITY_AT_MEAN - 2)
    assert value(SoftCritic(**BELLMAN)) == pytest.approx(2 * (2 - (1 + 0.5 * soft)) ** 2)
    assert value(SoftCritic(entropy=False, **BELLMAN)) == pytest.approx(2 * (2 - 2.5) ** 2)


def test_without_a_target_network_the_backup_reads_the_critics_themselves():
    # At s′ = 2 and a′ = 1 both critics give 4.
    critic = SoftCritic(entropy=False, target_network=False, **BELLMAN)
    assert value(critic) == pytest.approx(2 * (2 - (1 + 0.5 * 4)) ** 2)
    assert gradient(critic, "q") == pytest.approx([-2.0, -1.0, -2.0, -1.0])


def test_the_soft_actor_climbs_the_lesser_critic():
    # ã = 2.5, where the critics give 6 and −2.
    assert value(SoftEntropy(**MEAN)) == pytest.approx(0.5 * SAMPLE_LOGP)
    assert value(SoftActor(**MEAN)) == pytest.approx(0.5 * SAMPLE_LOGP + 2)
    assert gradient(SoftActor(**MEAN), "actor")[0] == pytest.approx(2.0)


def test_the_soft_value_is_fitted_to_the_lesser_delayed_critic_plus_entropy():
    # ã = 2.5, where the delayed critics give 3.5 and 2, and V is 2.
    assert value(SoftValue(distance="l1", **MEAN)) == pytest.approx(-0.5 * SAMPLE_LOGP)


def test_the_two_temperature_losses_differ_by_alpha_in_gradient():
    gap = -(SAMPLE_LOGP - 1)
    by_log = Temperature(target_entropy=-1, multiplier="log_alpha", **MEAN)
    assert value(by_log) == pytest.approx(math.log(0.5) * gap)
    assert gradient(by_log, "log_alpha") == pytest.approx([gap])
    assert gradient(Temperature(target_entropy=-1, **MEAN), "log_alpha") == pytest.approx(
        [0.5 * gap]
    )


@pytest.mark.parametrize(
    ("reference", "weights"),
    [
        (DeterministicActor(**MEAN), "controller"),
        (DDPGCritic(target_actor=False, **BELLMAN), "q"),
        (TD3Critic(policy_noise=0.2, noise_clip=0.5, **BELLMAN), "q"),
        (SoftCritic(**BELLMAN), "q"),
        (SoftEntropy(**MEAN), "actor"),
        (SoftActor(**MEAN), "actor"),
        (SoftValue(distance="l2", **MEAN), "critic"),
        (Temperature(target_entropy=-2, **MEAN), "log_alpha"),
    ],
)
def test_gradients(reference, weights):
    assert_trains_only(reference, weights)


def test_a_squashed_action_has_the_density_of_its_tanh():
    action = math.tanh(2.5)
    logp = SAMPLE_LOGP - math.log(1 - action**2)
    assert value(SquashedActor(**MEAN)) == pytest.approx(0.5 * logp - (3 - 2 * action))
    assert value(SquashedTemperature(target_entropy=-1.0, **MEAN)) == pytest.approx(
        0.5 * (1 - logp)
    )
    # a′ = tanh(1), where the lesser delayed critic gives 2 + a′.
    next_logp = LOG_DENSITY_AT_MEAN - 2 - math.log(1 - math.tanh(1) ** 2)
    target = 1 + 0.5 * (2 + math.tanh(1) - 0.5 * next_logp)
    critic = SquashedCritic(gamma=0.5, distance="l2", **MEAN)
    assert value(critic) == pytest.approx(2 * (2 - target) ** 2)


def test_that_density_holds_where_tanh_rounds_to_one():
    logp = SAMPLE_LOGP + 2 * (41 - math.log(2))
    assert value(SquashedActor(**MEAN), actor=[[40.0], [0.0]]) == pytest.approx(0.5 * logp - 1)

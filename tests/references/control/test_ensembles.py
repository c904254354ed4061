import pytest
import torch
from control_steps import LOG_DENSITY_AT_MEAN, MEAN, STEP, assert_trains_only, tensors_of, value

from rlparity.references import Tokens
from rlparity.references.control.ensembles import (
    DealtCritic,
    EnsembleActor,
    EnsembleCritic,
    TemperatureAtBothStates,
)

BELLMAN = {"gamma": 0.5, "distance": "l2", **MEAN}
LOGP, NEXT_LOGP = LOG_DENSITY_AT_MEAN - 0.5, LOG_DENSITY_AT_MEAN - 2


def test_every_critic_is_fitted_to_the_least_of_those_that_were_drawn():
    # a′ = 1, where the delayed critics give 3, 4 and −1. On the step the critics give 2, 2 and 0.
    target = 1 + 0.5 * (-1 - 0.5 * NEXT_LOGP)
    assert value(EnsembleCritic(**BELLMAN)) == pytest.approx(2 * (2 - target) ** 2 + target**2)


def test_the_actor_follows_all_critics_and_not_the_least():
    # ã = 2.5, where they give 6, −2 and 8.
    assert value(EnsembleActor(**MEAN)) == pytest.approx(3 * 0.5 * LOGP - 12)


def test_the_temperature_takes_the_mean_of_both_states():
    loss = TemperatureAtBothStates(target_entropy=-1.0, **MEAN)
    assert value(loss) == pytest.approx(-0.5 * ((LOGP + NEXT_LOGP) / 2 - 1))


def test_each_half_of_the_rows_has_its_own_critic():
    twice = {k: STEP[k] * 2 for k in ("observation", "next_observation", "reward", "terminated")}
    tokens = Tokens(tensors_of(STEP | twice | {"action": [[1.5], [1.5]]}), torch.arange(2), 2)
    # The critics give 4 and 0, and the target is 1 + ½ · 4.
    assert DealtCritic(**BELLMAN).terms(tokens).tolist() == pytest.approx([1.0, 9.0])


@pytest.mark.parametrize(
    ("reference", "weights"), [(EnsembleCritic(**BELLMAN), "q"), (EnsembleActor(**MEAN), "actor")]
)
def test_gradients(reference, weights):
    assert_trains_only(reference, weights)

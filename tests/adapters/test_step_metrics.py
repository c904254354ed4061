import torch

from rlparity.adapters.logged import logged


def test_numbers_are_kept_and_what_the_machine_decides_is_not():
    metrics = {"loss": torch.tensor([0.5]), "actor/ppo_kl": 2, "lengths": [1, 2], "name": "a"}
    metrics |= {"step_time": 3.0, "perf/mfu/actor": 0.1, "timing_s/gen": 1.0}
    assert logged(metrics) == {"logged/loss": 0.5, "logged/actor/ppo_kl": 2.0}

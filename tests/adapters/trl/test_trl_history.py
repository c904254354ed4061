from functools import cache

import pytest
from release_runs import search

pytestmark = pytest.mark.history

# The trainer got DPO's log-probs from the logits until 1.15, and then from the model.
TARGETS = {
    "1.0.0": ["grpo/grpo", "grpo/kl", "grpo/vllm_importance_sampling", "rloo", "advantage/grpo"],
    "1.9.0": ["grpo/dapo"],
    "1.9.1": ["grpo/dapo", "grpo/cispo"],
    "1.15.0": [],
    "1.20.0": ["grpo/cispo"],
}


@cache
def searched(version):
    return search(f"trl=={version}", [f"trl/{name}" for name in (*TARGETS[version], "dpo/hinge")])


def wrong_with(version, target, **settings):
    """The checks that fail with exactly these settings."""
    assert searched(version).outcomes(target)["runs"] == "pass"
    wrong = searched(version).wrong(target)
    return {check for f in wrong if f.settings == settings for check in f.checks}


def test_dapo_was_scaled_down_when_a_generation_outlasted_a_step():
    assert "value" in wrong_with("1.9.0", "trl/grpo/dapo", steps_per_generation=2)
    assert not wrong_with("1.9.1", "trl/grpo/dapo", steps_per_generation=2)


def test_cispo_capped_its_weights_at_epsilon_by_default():
    assert "value" in wrong_with("1.9.1", "trl/grpo/cispo")
    assert not wrong_with("1.20.0", "trl/grpo/cispo")


@pytest.mark.parametrize("version", TARGETS)
def test_the_drivers_fit(version):
    found = searched(version)
    assert [info.id for info in found.targets if info.broken] == []
    assert {found.outcomes(each.info.id)["runs"] for each in found.checked} == {"pass"}
    assert found.outcomes("trl/dpo/hinge")["gradient"] == "pass"

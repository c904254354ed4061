import pytest
from live import run_check

pytestmark = pytest.mark.history


def wrong_with(version, target, **settings):
    """The checks that fail with exactly these settings."""
    run = run_check(f"trl=={version}", "-k", target, "--cases", 20)
    assert run.complete
    wrong = [f for f in run.findings if f.severity == "wrong" and f.target == target]
    return {check for f in wrong if f.settings == settings for check in f.checks}


def test_dapo_was_scaled_down_when_a_generation_outlasted_a_step():
    assert "value" in wrong_with("1.9.0", "trl/grpo/dapo", steps_per_generation=2)
    assert not wrong_with("1.9.1", "trl/grpo/dapo", steps_per_generation=2)


def test_cispo_capped_its_weights_at_epsilon_by_default():
    assert "value" in wrong_with("1.17.1", "trl/grpo/cispo")
    assert not wrong_with("1.20.0", "trl/grpo/cispo")


# The oldest release, then the other two ways in which DPOTrainer has got its log-probs.
@pytest.mark.parametrize(
    ("version", "selected"),
    [("1.0.0", "trl/"), ("1.14.2", "trl/dpo/hinge"), ("1.15.0", "trl/dpo/hinge")],
)
def test_the_drivers_fit(version, selected):
    run = run_check(f"trl=={version}", "-k", selected, "--cases", 1)
    assert run.complete
    assert not [finding.summary for finding in run.findings if "runs" in finding.checks]
    assert "pass" in {result.outcome for result in run.results if result.check == "gradient"}

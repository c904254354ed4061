import pytest
from live import run_check

pytestmark = pytest.mark.history


def outcome(version, target, check):
    run = run_check(f"openrlhf=={version}", "-k", target, "--cases", 20)
    assert run.complete
    (result,) = [r for r in run.results if (r.target, r.check) == (target, check)]
    return result.outcome


@pytest.mark.parametrize(
    ("target", "check", "faulty", "fixed"),
    [
        ("openrlhf/policy/ppo", "finite", "0.10.2", "0.10.3"),
        ("openrlhf/policy/ppo", "split", "0.10.3", "0.10.4"),
        ("openrlhf/utils/masked_normalize", "value", "0.10.4", "0.11.0"),
    ],
)
def test_a_fault_is_found_and_then_gone(target, check, faulty, fixed):
    assert outcome(faulty, target, check) == "fail"
    assert outcome(fixed, target, check) == "pass"


# Flags without sections; with sections; with counts over the whole step.
@pytest.mark.parametrize("version", ["0.10.0", "0.10.2", "0.11.1"])
def test_the_drivers_fit(version):
    run = run_check(f"openrlhf=={version}", "--cases", 1)
    assert run.complete
    raising = {finding.target for finding in run.findings if "runs" in finding.checks}
    assert raising <= {"openrlhf/utils/masked_normalize"}
    assert {entry.level for entry in run.upstreams[0].coverage} == {"reference"}

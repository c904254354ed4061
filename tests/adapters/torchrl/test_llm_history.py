from functools import cache

import pytest
from live import run_check

pytestmark = pytest.mark.history


@cache
def checked(version, target):
    run = run_check(f"torchrl=={version}", "-k", f"torchrl/{target}", "--cases", 10)
    assert run.results
    assert [result.reason for result in run.results if result.outcome == "error"] == []
    return run


def found(version, target, output, check, **settings):
    return any(
        (finding.output, finding.settings) == (output, settings) and check in finding.checks
        for finding in checked(version, target).findings
    )


@pytest.mark.parametrize(
    ("target", "output", "check", "settings", "broken", "fixed"),
    [
        ("grpo", "loss_objective", "value", {"clip_epsilon": 0.1}, "0.10.0", "0.11.1"),
        ("grpo", "loss_objective", "empty", {}, "0.13.2", "0.13.3"),
        ("grpo", "loss_objective", "runs", {}, "0.14.0", "0.14.1"),
        ("dapo", "loss_objective", "runs", {}, "0.13.3", "0.14.1"),
        ("dapo", "loss_objective", "runs", {}, "0.14.0", "0.14.1"),
        ("mc_advantage", "advantage", "ties", {}, "0.14.1", "0.15.0"),
        ("grpo", "loss_objective", "value", {"reduction": "sum"}, "0.11.1", "0.10.0"),
    ],
)
def test_a_fault_is_found_only_where_it_is(target, output, check, settings, broken, fixed):
    assert found(broken, target, output, check, **settings)
    assert not found(fixed, target, output, check, **settings)


@pytest.mark.parametrize("version", ["0.10.0", "0.11.1", "0.13.2", "0.13.3", "0.14.0", "0.14.1"])
def test_both_kl_terms_are_padded_in_every_release(version):
    assert found(version, "grpo", "loss_kl_to_ref", "padding")
    assert found(version, "grpo", "loss_kl_to_inference", "padding")


@pytest.mark.parametrize("version", ["0.10.0", "0.15.0"])
def test_sft_divides_its_kl_by_every_token(version):
    assert found(version, "sft", "loss_kl_to_ref", "padding")
    assert not found(version, "sft", "loss_sft", "value")


@pytest.mark.parametrize("version", ["0.10.0", "0.15.0"])
def test_only_unpadded_rows_with_token_advantages_are_misaligned(version):
    wrong = {f.target for f in checked(version, "llm/").findings if f.severity == "wrong"}
    assert wrong == {"torchrl/llm/token_advantages"}


@pytest.mark.parametrize(
    ("version", "target"),
    [("0.10.0", "minor_sft"), ("0.10.0", "mc_advantage"), ("0.14.0", "distillation")],
)
def test_the_oldest_release_of_a_sound_target_has_no_wrong_finding(version, target):
    assert [f.summary for f in checked(version, target).findings if f.severity == "wrong"] == []

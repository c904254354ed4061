"""The search finds Trinity-RFT's faults by itself, and no others."""

from functools import cache

import pytest
from live import run_check

PLUGIN = """
from trinity.algorithm import POLICY_LOSS_FN, PolicyLossFn


@POLICY_LOSS_FN.register_module("dpo_unmasked")
class Unmasked(PolicyLossFn):
    def __call__(self, logprob, advantages, action_mask, **kwargs):
        return -(advantages * logprob).sum(), {}

    @classmethod
    def default_args(cls):
        return {}
"""


@cache
def checked(version, text, seed=0):
    run = run_check(f"trinity=={version}", "-k", text, "--seed", seed)
    assert run.complete, [result.reason for result in run.results if result.outcome == "error"]
    return run


def wrong(run, target):
    found = [f for f in run.findings if f.target == f"trinity/{target}"]
    return [finding for finding in found if finding.severity == "wrong"]


def failed_checks(run, target):
    return {check for finding in wrong(run, target) for check in finding.checks}


@pytest.fixture(scope="module")
def with_plugin(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    (project / "my_losses.py").write_text(PLUGIN)
    (project / "rlparity.toml").write_text('[plugins]\ntrinity = ["my_losses.py"]\n')
    return run_check("trinity", "-k", "policy/dpo", cwd=project)


@pytest.mark.live
def test_dpo_is_found_to_merge_its_pairs(with_plugin):
    diagnoses = [finding.diagnosis or "" for finding in wrong(with_plugin, "policy/dpo")]
    assert any("summed_over_all_pairs" in diagnosis for diagnosis in diagnoses)


@pytest.mark.live
def test_a_loss_that_a_user_registers_gets_the_laws(with_plugin):
    assert failed_checks(with_plugin, "policy/dpo_unmasked") == {"padding"}


@pytest.mark.live
def test_gae_is_found_to_ignore_holes_in_the_mask():
    findings = wrong(checked("0.6.0", "advantage/ppo"), "advantage/ppo")
    assert any(finding.output == "returns" and "value" in finding.checks for finding in findings)


@pytest.mark.history
@pytest.mark.parametrize(("version", "summed"), [("0.5.2", False), ("0.6.0", True)])
def test_micro_batches_are_summed_unweighted_only_from_0_6(version, summed):
    findings = wrong(checked(version, "policy/sft_is"), "policy/sft_is")
    diagnoses = [finding.diagnosis or "" for finding in findings if "split" in finding.checks]
    assert diagnoses
    assert any("number of micro-batches" in each for each in diagnoses) is summed


@pytest.mark.history
@pytest.mark.parametrize(("version", "checks"), [("0.5.2", {"runs"}), ("0.6.0", set())])
def test_on_policy_distillation_finds_its_teacher_only_from_0_6(version, checks):
    run = checked(version, "on_policy_distill")
    assert failed_checks(run, "advantage/on_policy_distill") == checks


@pytest.mark.history
@pytest.mark.parametrize("version", ["0.4.0", "0.4.1", "0.5.0", "0.5.1", "0.5.2"])
def test_every_era_runs_a_loss_and_an_advantage(version):
    run = checked(version, "/ppo")
    assert "split" in failed_checks(run, "policy/ppo")
    assert not failed_checks(run, "policy/ppo") & {"runs", "value", "gradient", "twin"}
    assert "value" in failed_checks(run, "advantage/ppo")


@pytest.mark.history
def test_the_oldest_release_runs_whole_and_already_merges_dpo_pairs():
    assert "value" in failed_checks(checked("0.4.0", "trinity/"), "policy/dpo")

"""Whole runs on the real frameworks."""

import json
import shlex

import pytest
from doc_examples import ROOT, blocks
from live import run_cli

EXAMPLE = ROOT / "examples/dr_grpo.sh"
CURE = "actor_rollout_ref.actor.loss_scale_factor=4096"
GRPO = (
    "python3 -m verl.trainer.main_ppo algorithm.adv_estimator=grpo actor_rollout_ref.rollout.n=4 "
    "actor_rollout_ref.actor.use_dynamic_bsz=True"
)


def preflight(folder, *words):
    return run_cli("preflight", "--seed", 0, *words, cwd=folder)


@pytest.mark.live
def test_the_readmes_example_prints_what_it_shows(tmp_path):
    done = preflight(tmp_path, EXAMPLE)
    assert (done.returncode, CURE in done.stdout) == (1, True), done.stdout + done.stderr
    shown = blocks("README.md", "text")[0].splitlines()
    assert [line for line in shown if line not in done.stdout] == []
    assert [each.name for each in tmp_path.iterdir()] == ["reports"]


@pytest.mark.history
def test_with_its_cure_the_example_passes(tmp_path):
    assert preflight(tmp_path, EXAMPLE, CURE).returncode == 0


@pytest.mark.history
def test_plain_grpo_passes_on_one_screen(tmp_path):
    done = preflight(tmp_path, "--", *GRPO.split())
    assert done.returncode == 0
    assert len((done.stdout + done.stderr).splitlines()) <= 25


@pytest.mark.history
def test_a_clip_has_no_effect_on_a_run_that_makes_one_update_a_batch(tmp_path):
    command = ["trl", "grpo", "--num_generations", 4, "--epsilon_high", 0.28]
    for updates, idle in (1, ["epsilon_high"]), (2, []):
        assert preflight(tmp_path, "--", *command, "--num_iterations", updates).returncode == 0
        result = json.loads((tmp_path / "reports/latest/result.json").read_text())
        assert result["runs"][0]["no_effect"] == idle


@pytest.mark.history
def test_verls_v1_trainer_ignores_the_loss_type_of_bypass_mode(tmp_path):
    keys = [
        f"algorithm.rollout_correction.{x}" for x in ("bypass_mode=True", "loss_type=reinforce")
    ]
    done = preflight(tmp_path, "--", *GRPO.split(), *keys)
    assert done.returncode == 1
    assert "loss_type has no effect, though the formula depends on it" in done.stdout


@pytest.mark.history
def test_an_upgrade_of_verl_is_told_for_this_run(tmp_path):
    versions = ["--upstream", "verl==0.9.0", "--against", "0.9.1", "--", *GRPO.split()]
    assert preflight(tmp_path, *versions).returncode == 0
    gspo = "actor_rollout_ref.actor.policy_loss.loss_mode=gspo"
    done = preflight(tmp_path, *versions, gspo)
    assert done.returncode == 1
    assert "add: actor_rollout_ref.actor.loss_agg_mode=seq-mean-token-mean" in done.stdout


@pytest.mark.history
def test_match_prints_the_overrides_that_give_a_runs_gradients():
    done = run_cli("match", "verl", "--", *shlex.split("trl grpo --epsilon_high 0.28"))
    overrides = done.stdout.partition("Overrides")[2].split()
    assert "actor_rollout_ref.actor.clip_ratio_high=0.28" in overrides
    assert "actor_rollout_ref.actor.clip_ratio_c=1000000000.0" in overrides
    assert "algorithm.adv_estimator=grpo" in overrides


@pytest.mark.history
def test_a_run_on_the_engine_of_verl_0_7_is_spared_the_faults_of_the_legacy_actor(tmp_path):
    command = ["--upstream", "verl==0.7.1", "--", *GRPO.split()]
    assert preflight(tmp_path, *command).returncode == 1
    done = preflight(tmp_path, *command, "trainer.use_legacy_worker_impl=disable")
    (run,) = json.loads((tmp_path / "reports/latest/result.json").read_text())["runs"]
    assert (done.returncode, run["not_checked"]) == (0, [])
    assert run["targets"] == ["verl/step/engine", "verl/advantage/grpo"]


@pytest.mark.history
def test_a_run_of_verl_0_6_gets_the_sft_trainer_that_it_starts(tmp_path):
    command = ["torchrun", "--nproc_per_node=2", "-m", "verl.trainer.sft_trainer"]
    done = preflight(tmp_path, "--upstream", "verl==0.6.0", "--", *command)
    (run,) = json.loads((tmp_path / "reports/latest/result.json").read_text())["runs"]
    assert (done.returncode, run["targets"]) == (1, ["verl/step/engine/sft"])

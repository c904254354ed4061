"""Upgrades, bisections and matches of the real upstreams."""

import pytest
from live import run_cli, skip_without_source, source_arguments

from rlparity.host.upstreams.spec import find_upstream, upstream_names
from rlparity.report.json_file import load


def upgrade(folder, name, *arguments, seed=0):
    skip_without_source(find_upstream(name))
    common = ["--seed", seed, "--cases", 5, "--jobs", 1, *source_arguments()]
    done = run_cli("upgrade", name, *arguments, *common, cwd=folder)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.returncode, load(folder / "reports/latest/result.json")


@pytest.mark.history
def test_verl_0_9_1_changes_gspos_gradient_under_the_default_config(tmp_path):
    code, run = upgrade(tmp_path, "verl", "0.9.0", "0.9.1", "-k", "policy/gspo")
    (change,) = [each for each in run.changes if each.kind == "changed"]
    assert (code, change.settings) == (1, {})
    assert change.impact.gradient_cosine < 0.95
    assert change.restored_by == {"loss_agg_mode": "seq-mean-token-mean"}
    assert [set(plot.series) for plot in change.plots] == [{"0.9.0", "0.9.1"}] * 2


@pytest.mark.history
def test_verl_0_8_changes_the_default_steps_gradient_in_micro_batches(tmp_path):
    _, run = upgrade(tmp_path, "verl", "0.7.1", "0.8.0", "-k", "verl/step", "--jobs", 2)
    by_default = [c for c in run.changes if (c.target, c.settings) == ("verl/step", {})]
    (change,) = [c for c in by_default if c.output == "loss"]
    assert (change.kind, change.checks) == ("fixed", ["split"])
    assert change.witness.aspect == "gradient"


@pytest.mark.history
def test_a_team_on_verls_vanilla_loss_is_not_failed_by_gspo(tmp_path):
    (tmp_path / "rlparity.toml").write_text('[profile.verl]\ntargets = ["verl/policy/vanilla"]')
    code, run = upgrade(tmp_path, "verl", "0.9.0", "0.9.1", "-k", "verl/policy/")
    assert code == 0
    assert {(each.target, each.in_profile) for each in run.changes} == {("verl/policy/gspo", False)}


@pytest.mark.history
def test_torchrl_0_14_fixes_the_masks(tmp_path):
    code, run = upgrade(tmp_path, "torchrl", "0.13.3", "0.14.0")
    fixed = {c.target for c in run.changes if c.kind == "fixed" and "padding" in c.checks}
    losses = ["bc", "clip_ppo", "a2c", "reinforce", "sac", "ddpg", "td3", "gail", "dt"]
    assert code == 1
    assert {f"torchrl/{name}" for name in losses} <= fixed


@pytest.mark.history
def test_prime_rl_0_6_changes_the_default_loss(tmp_path):
    code, run = upgrade(tmp_path, "prime-rl", "v0.5.0", "v0.6.0", "-k", "loss/default")
    assert (code, [each.kind for each in run.failing_changes()]) == (1, ["changed"])


@pytest.mark.history
def test_bisect_names_0_14_0_for_torchrls_bc_mask_fix():
    done = run_cli("bisect", "torchrl", "0.13.2", "0.15.0", "-k", "torchrl/bc", "--cases", 0)
    assert done.returncode == 0, done.stdout + done.stderr
    heading, turn = done.stdout.splitlines()[:2]
    assert "torchrl-bc-loss_bc-fixed" in heading
    assert turn.startswith("  Changes in 0.14.0.")


@pytest.mark.power
@pytest.mark.parametrize("name", upstream_names())
@pytest.mark.parametrize("seed", range(5))
def test_a_version_against_itself_gives_no_change(tmp_path, name, seed):
    pin = find_upstream(name).pin
    code, run = upgrade(tmp_path, name, pin, pin, *["--no-steps"] * bool(seed), seed=seed)
    assert (code, run.changes) == (0, [])
    assert sum(each.cases for each in run.comparisons) > 100


@pytest.mark.history
def test_trinitys_ppo_gives_verls_gradient_on_one_micro_batch_and_not_on_several():
    done = run_cli("match", "verl/policy/vanilla", "trinity", "--set", "clip_ratio_high=0.28")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "trinity/policy/ppo  loss  (0.6.0)  clip_range_high=0.28\n" in done.stdout
    assert "trinity/policy/ppo does not give the whole batch's numbers" in done.stdout

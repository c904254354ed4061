"""The examples of the guides to one's own loss and to a new adapter, run as a reader would."""

import shlex
import subprocess
import sys

import pytest
from doc_examples import blocks, write_files
from live import environment_of, run_check, run_cli, run_pytest, source_arguments, source_of
from script_runs import run_scripts
from user_files import user_file
from uv import find_uv_bin

from rlparity.report.json_file import load

OWN_LOSS, ADAPTER = "docs/guides/own-loss.md", "docs/guides/new-adapter.md"


@pytest.fixture(scope="module")
def tinyrl(tmp_path_factory):
    """A folder with the example's files, and the variables under which its adapter is installed."""
    folder = tmp_path_factory.mktemp("adapter")
    write_files(ADAPTER, folder)
    (folder / "test_equal.py").write_text(user_file("equal_to_tinyrl.py"))
    install = [find_uv_bin(), "pip", "install", "--offline", "--no-cache", "--no-deps"]
    install += ["--no-build-isolation", "--python", sys.executable, "--target", "site"]
    subprocess.run([*install, "./rlparity-tinyrl"], cwd=folder, check=True)
    return folder, {"PYTHONPATH": str(folder / "site"), "RLPARITY_CACHE": str(folder / "cache")}


@pytest.fixture(scope="module")
def tinyrl_run(tinyrl):
    folder, env = tinyrl
    command = shlex.split(blocks(ADAPTER, "sh")[0].splitlines()[-1])[1:]
    done = run_cli(*command, "--jobs=1", "--cases=0", cwd=folder, env=env)
    return done, load(folder / "reports/latest/result.json")


def test_an_installed_adapter_finds_what_the_guide_shows(tinyrl_run):
    done, run = tinyrl_run
    assert done.returncode == 1, done.stderr
    _, diagnosis, _, *rest = blocks(ADAPTER, "text")[0].splitlines()
    assert {diagnosis, *rest} <= set(done.stdout.splitlines())
    assert [(each.name, each.level) for each in run.upstreams[0].coverage] == [
        ("ppo_loss", "reference")
    ]


def test_the_command_line_runs_an_upstream_beside_a_file(tinyrl):
    folder, env = tinyrl
    options = ["--source=tinyrl=tinyrl", "--cases=0", "--jobs=1", "--out=equal"]
    done = run_cli("check", "test_equal.py", *options, cwd=folder, env=env)
    assert done.returncode == 1, done.stdout + done.stderr
    run = load(folder / "equal/result.json")
    twins = {result.target: result.outcome for result in run.results if result.check == "twin"}
    assert twins == {"test_equal/same": "pass", "test_equal/other": "fail"}


def test_the_command_line_excuses_an_optional_upstream(tinyrl):
    # The tests' git takes only local repositories, so the example's address is never reached.
    folder, env = tinyrl
    check = ["check", "test_equal.py", "--cases=0", "--jobs=1", "--out=missing"]
    assert run_cli(*check, "--optional=tinyrl", cwd=folder, env=env).returncode == 0
    run = load(folder / "missing/result.json")
    assert not run.complete
    assert {result.outcome for result in run.results} == {"not_reached"}


@pytest.fixture(scope="module")
def own_tests(tmp_path_factory):
    """The guide's project, with a copy of its first test on a broken clip and a broken gate."""
    folder = tmp_path_factory.mktemp("own")
    write_files(OWN_LOSS, folder)
    losses, tests = ((folder / name).read_text() for name in ("my_losses.py", "test_parity.py"))
    losses = losses.replace("1 + clip_high", "1 + clip_low").replace(">= -bound", "<= bound")
    (folder / "broken_losses.py").write_text(losses)
    (folder / "test_broken.py").write_text(tests.replace("my_losses", "broken_losses"))
    sources = [each.replace("--", "--rlparity-", 1) for each in source_arguments()]
    selected = [] if source_of("prime-rl") else ["-k", "not my_dppo"]
    return run_pytest(folder, "--rlparity-cases=3", *sources, *selected)


@pytest.mark.live
@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("my_ppo", "Clips symmetrically, with the lower bound on both sides."),
        ("my_dppo", "only on tokens with a negative advantage"),
    ],
)
def test_a_home_made_loss_equals_the_real_one_until_it_is_broken(own_tests, loss, message):
    if loss == "my_dppo" and not source_of("prime-rl"):
        pytest.skip("prime-rl was not run: set RLPARITY_PRIME_RL_SOURCE to a clone")
    for check in ("value", "gradient", "twin"):
        assert own_tests[f"test_parity.{loss}.{check}"] is None
        assert message in own_tests[f"test_broken.{loss}.{check}"]


@pytest.mark.live
def test_nothing_else_in_the_guide_fails(own_tests):
    failed = {name for name, text in own_tests.items() if text and not text.startswith("skipped")}
    assert {name.partition(".")[0] for name in failed} == {"test_broken"}
    assert own_tests["test_clips.test_ppo[0.28]"] is None


@pytest.mark.live
@pytest.mark.history
def test_a_registered_loss_is_caught_through_its_caller_and_its_script_imports_it(tmp_path):
    write_files(OWN_LOSS, tmp_path)
    command = next(each for each in blocks(OWN_LOSS, "sh") if "--plugin" in each)
    run = run_check(*shlex.split(command)[2:], "--cases=0", cwd=tmp_path)
    (finding,) = run.failing_findings()
    assert (finding.target, finding.checks) == ("verl/policy/team_pg", ["split"])
    assert "ppo_loss" in finding.script
    (ending,) = run_scripts([finding.script], environment_of("verl"), cwd=tmp_path)
    assert ending.error == "AssertionError: the two calls differ"

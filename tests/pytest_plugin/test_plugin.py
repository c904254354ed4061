"""The pytest plugin and `assert_parity`, in small projects of a user's."""

import os
import random
import shlex
import subprocess
import sys
from contextlib import chdir
from xml.etree import ElementTree

import pytest
import torch
from live import run_cli
from user_files import user_file

import rlparity
from rlparity.host.limits import MAX_CASES
from rlparity.model.checks import CHECKS
from rlparity.references import Reinforce
from rlparity.report.json_file import load

LOSSES = user_file("project_tests.py")


class Reports(dict):
    """By the end of each test's id: its outcome and its text."""

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            outcome = "xfailed" if hasattr(report, "wasxfail") else report.outcome
            text = getattr(report, "wasxfail", report.longreprtext)
            self[report.nodeid.partition("::")[2]] = outcome, text

    def pytest_collectreport(self, report):
        if report.failed:
            self["collection"] = "failed", report.longreprtext


def run_here(folder, *arguments):
    reports = Reports()
    quiet = ["-p", "no:cacheprovider", "-p", "no:hypothesispytest", "--import-mode=importlib"]
    before = set(sys.modules)
    with chdir(folder):
        reports.code = pytest.main([*quiet, *arguments], plugins=[reports])
    for name in set(sys.modules) - before:
        if name.startswith("test_"):
            del sys.modules[name]
    return reports


def run_apart(folder, *arguments):
    command = [sys.executable, "-m", "pytest", *arguments]
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run(command, cwd=folder, env=clean, capture_output=True, text=True)


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "rlparity.toml").write_text("cases = 0\n")
    (tmp_path / "test_own.py").write_text(LOSSES)
    return tmp_path


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    (folder / "test_own.py").write_text(LOSSES)
    options = ["--rlparity-cases=0", "--rlparity-out=reports/latest", "--junitxml=junit.xml"]
    return folder, run_here(folder, *options, "-W", "error")


def test_each_check_of_each_target_is_one_test(first):
    names = [f"{name}::{check}" for name in ("test_right", "padded", "marked") for check in CHECKS]
    assert list(first[1]) == [*names, "test_closure"]
    assert len(list(ElementTree.parse(first[0] / "junit.xml").iter("testcase"))) == len(names) + 1


def test_only_a_check_that_ran_and_held_passes(first):
    reports = first[1]
    assert reports["test_right::gradient"][0] == "passed"
    assert reports["test_right::split"][0] == "skipped"
    assert "it does not accumulate micro-batches" in reports["test_right::split"][1]
    assert reports["test_right::empty"][0] == "xfailed"
    assert "not today" in reports["marked::value"][1]
    failed = [name for name, (outcome, _) in reports.items() if outcome == "failed"]
    assert failed == ["padded::value", "padded::gradient", "padded::padding", "test_closure"]


def test_a_failure_has_the_finding_the_witness_and_a_command_that_repeats_it(first):
    folder, reports = first
    text = reports["padded::padding"][1]
    assert text.startswith("wrong: Divides by the padded size")
    assert "    mask = [[True]]\n" in text
    in_pytest, by_id = (shlex.split(line)[2:] for line in text.split("\n\n")[-1].splitlines())
    assert text.startswith(run_here(folder, *in_pytest)["padded::padding"][1])
    replayed = run_cli(*by_id, cwd=folder)
    assert (replayed.returncode, replayed.stderr) == (1, "")


def test_the_report_holds_marked_functions_and_assertions(first):
    run = load(first[0] / "reports/latest/result.json")
    assert [target.id.partition("/")[2] for target in run.targets] == [
        "padded",
        "test_closure",
        "test_right",
    ]
    assert "Divides by the padded size" in (first[0] / "reports/latest/report.html").read_text()


def test_an_acceptance_holds_until_the_numbers_change(first, project, monkeypatch):
    result = first[0] / "reports/latest/result.json"
    accepted = run_cli("accept", "--all", "--reason", "as trained", "--from", result, cwd=project)
    assert accepted.returncode == 0, accepted.stderr
    reports = run_here(project, "-k", "padded or closure")
    assert reports.code == 0
    assert reports["test_closure"][0] == "passed"
    assert reports["padded::value"][0] == "xfailed"
    assert "accepted: as trained" in reports["padded::value"][1]
    monkeypatch.setenv("FACTOR", "2.5")
    assert "Its acceptance lapsed" in run_here(project, "-k", "closure")["test_closure"][1]


def test_fragile_findings_fail_when_asked(project):
    reports = run_here(project, "-k", "right and empty", "--rlparity-fail-on=fragile")
    assert [outcome for outcome, _ in reports.values()] == ["failed"]


def test_workers_share_one_seed_one_search_and_one_report(project):
    done = run_apart(project, "-n", "2", "-v", "-k", "right", "--rlparity-out=out")
    assert done.returncode == 0, done.stdout
    assert "[gw0] " in done.stdout
    assert "[gw1] " in done.stdout
    assert len(set((project / "callers.txt").read_text().split())) == 1
    assert f"1 target, seed {load(project / 'out/result.json').seed}." in done.stdout


def test_a_project_without_targets_is_left_alone(tmp_path):
    (tmp_path / "test_other.py").write_text(user_file("tests_without_targets.py"))
    (tmp_path / "rlparity.toml").write_text("not toml")
    done = run_apart(tmp_path, "-q")
    assert done.returncode == 0, done.stdout
    assert "rlparity" not in done.stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("reused_name.py", "two targets with the name loss"),
        ("target_in_a_class.py", "outside any class"),
    ],
)
def test_a_target_that_would_be_lost_stops_the_collection(project, name, message):
    (project / "test_own.py").write_text(user_file(name))
    assert message in run_here(project)["collection"][1]


def test_a_missing_upstream_fails_unless_a_skip_is_asked_for(project, monkeypatch, capsys):
    # With an empty cache, and a git that takes only local repositories, it cannot be had.
    monkeypatch.setenv("RLPARITY_CACHE", str(project / "cache"))
    monkeypatch.setenv("EQUAL_TO", "prime-rl/loss/default==v0.7.0")
    reports = run_here(project, "-k", "padded or closure")
    assert {outcome for outcome, _ in reports.values()} == {"failed"}
    assert "prime-rl v0.7.0 is unavailable: " in reports["padded::twin"][1]
    reports = run_here(project, "-k", "padded or closure", "--rlparity-optional=prime-rl")
    assert {outcome for outcome, _ in reports.values()} == {"skipped"}
    assert "Not checked: prime-rl v0.7.0 (optional): " in capsys.readouterr().out


def test_a_broken_configuration_fails_with_its_message(project):
    (project / "rlparity.toml").write_text("cases = -1\n")
    outcome, text = run_here(project, "-k", "padded and runs")["padded::runs"]
    assert outcome == "failed"
    assert "rlparity.toml" in text
    assert "Traceback" not in text


def test_a_report_that_cannot_be_written_fails_the_run(project):
    reports = run_here(project, "-k", "right and runs", "--rlparity-out=rlparity.toml")
    assert (reports["test_right::runs"][0], reports.code) == ("passed", pytest.ExitCode.USAGE_ERROR)


def test_the_plugin_takes_as_many_cases_as_the_command_line(project):
    assert run_here(project, "--collect-only", f"--rlparity-cases={MAX_CASES}").code == 0
    too_many = run_here(project, "--collect-only", f"--rlparity-cases={MAX_CASES + 1}")
    assert too_many.code == pytest.ExitCode.USAGE_ERROR


def test_assert_parity_needs_no_plugin_and_keeps_the_random_state():
    def summed(batch):
        return -(batch.advantages * batch.logp)[batch.mask].sum()

    before = random.getstate(), torch.get_rng_state().tolist()
    rlparity.assert_parity(summed, Reinforce(aggregation="token_sum"), cases=2)
    assert (random.getstate(), torch.get_rng_state().tolist()) == before
    with pytest.raises(AssertionError, match=r"(?s)token_sum.*seed=7, cases=0"):
        rlparity.assert_parity(summed, Reinforce(aggregation="token_mean"), seed=7, cases=0)

"""The line, the size and the cure of a fault, through the command line."""

import shutil
import subprocess
from pathlib import Path

import pytest
from live import run_check, run_cli
from user_files import user_file

MARK = "# at fault"
SOURCE = user_file("located.py")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("located")
    (folder / "located.py").write_text(SOURCE)
    return folder


@pytest.fixture(scope="module")
def run(project):
    return run_check("located.py", "--cases", 0, cwd=project)


def finding_of(run, name, check):
    found = [f for f in run.findings if f.target == f"located/{name}" and check in f.checks]
    return found[0]


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("padded", "padding"),
        ("two_rows_at_a_time", "padding"),
        ("in_a_method", "value"),
        ("in_a_lambda", "value"),
        ("copied_to_both_sides", "value"),
        ("in_each_micro_batch", "split"),
        ("overwrites", "purity"),
        ("raises", "runs"),
        ("multiplies_by_the_mask", "poison"),
        ("divides_by_no_tokens", "empty"),
        ("magnifies_rounding", "ties"),
        ("with_an_edit_that_kills", "padding"),
        ("keeps_an_argument_back", "value"),
        ("reads_another_key", "value"),
    ],
)
def test_the_line_is_the_marked_one(run, name, check):
    line = finding_of(run, name, check).line
    assert line.file == "located.py"
    assert line.code == SOURCE.splitlines()[line.number - 1].strip()
    assert line.code.endswith(f"{MARK} in {name}")


def test_lines_that_could_each_be_changed_are_shown_and_none_is_blamed(run):
    finding = finding_of(run, "lacks_a_detach", "gradient")
    assert finding.line is None
    assert len(finding.tied_lines) > 1
    assert ".detach()" in finding.remedy.patch


def test_python_arithmetic_is_reached_though_no_trace_sees_it(run):
    assert MARK in finding_of(run, "by_a_python_number", "value").line.code


@pytest.mark.skipif(not shutil.which("git"), reason="git applies the patches")
def test_every_patch_applies_and_removes_its_finding(run, tmp_path):
    patched = [each for each in run.findings if each.remedy.patch]
    assert len({each.target for each in patched}) >= 8
    (tmp_path / "located.py").write_text(SOURCE)
    first = {each.target: each for each in patched[::-1]}.values()
    for finding in sorted(first, key=lambda each: -(each.line or each.tied_lines[0]).number):
        command = ["git", "apply", "-C0", "--unidiff-zero", "-"]
        subprocess.run(command, input=finding.remedy.patch, text=True, cwd=tmp_path, check=True)
    after = run_check("located.py", "--cases", 20, "--seed", 5, cwd=tmp_path)
    assert after.complete
    assert {each.id for each in first} & {each.id for each in after.findings} == set()
    still_wrong = {each.target for each in after.findings if each.severity == "wrong"}
    assert still_wrong.isdisjoint(each.target for each in first)


def test_the_users_file_is_left_as_it_was(run, project):
    assert Path(project, "located.py").read_text() == SOURCE


def test_a_constant_factor_and_a_turn_have_their_sizes(run):
    factor = finding_of(run, "doubled", "value").impact
    assert (factor.gradient_norm_ratio, factor.gradient_cosine) == pytest.approx((2, 1), rel=1e-5)
    assert (factor.shows_on, factor.batches) == (4, 4)
    assert finding_of(run, "in_each_micro_batch", "split").impact.gradient_cosine < 0.999
    assert finding_of(run, "divides_by_no_tokens", "empty").impact.shows_on == 0
    assert "masked slot" in finding_of(run, "multiplies_by_the_mask", "poison").unmeasured


def test_ties_that_look_like_signal_are_wrong_and_sized(run):
    finding = finding_of(run, "magnifies_rounding", "ties")
    assert finding.severity == "wrong"
    assert finding.impact.largest_error >= 0.25


def test_a_value_that_is_not_finite_has_no_figure(run):
    impact = finding_of(run, "never_finite", "value").impact
    assert impact.value_before is not None
    assert impact.value_after is None


def test_a_cause_is_accepted_with_all_its_findings(tmp_path):
    (tmp_path / "shared.py").write_text(user_file("one_helper_twice.py"))
    (tmp_path / ".git").mkdir()
    check = "check", "shared.py", "--cases", 0, "--seed", 0
    printed = run_cli(*check, cwd=tmp_path).stdout
    assert "2 failing findings, from 1 cause." in printed
    cause = printed.partition("all of them: ")[2].partition(")")[0]
    assert (
        run_cli("accept", cause, "--reason", "Known.", cwd=tmp_path).stderr.count("Accepted") == 2
    )
    assert run_cli(*check, cwd=tmp_path).returncode == 0

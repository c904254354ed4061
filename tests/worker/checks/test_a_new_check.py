"""CONTRIBUTING's check, added to a copy of the package as it says, works everywhere."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from doc_examples import ROOT, blocks, write_files
from fake_upstreams import FakeUpstream
from live import run_cli

from rlparity.report.json_file import load

TOY = ROOT / "tests/host/toy_upstream"
ONE_TARGET = ["-k", "toy/first", "--seed", 0, "--cases", 0, "--jobs", 1]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contributed")
    package = shutil.copytree(ROOT / "harness", folder / "harness")
    for name in ("references", "adapters"):
        shutil.copytree(ROOT / name, package / name)
    assert write_files("CONTRIBUTING.md", folder) == ["harness/worker/checks/zeros.py"]
    table, line = package / "model/checks.py", blocks("CONTRIBUTING.md", "python")[1]
    table.write_text(table.read_text().replace("\n}\n", f"\n{line}}}\n"))
    upstream = FakeUpstream("toy", folder)
    upstream.create(TOY / "adapter.py")
    upstream.commit("Sound", TOY / "sound.py", "v1.0")
    upstream.commit("Take a shortcut", Path(__file__).with_name("zero_shortcut.py"), "v1.1")
    package.rename(upstream.site / "rlparity")
    return upstream


def run(project, *arguments):
    variables = {"PYTHONPATH": str(project.site), "RLPARITY_CACHE": str(project.folder / "cache")}
    return run_cli(*arguments, cwd=project.folder, env=variables)


def result(project, *arguments):
    done = run(project, *arguments, *ONE_TARGET, "--out", arguments[0])
    assert done.returncode == 1, done.stdout + done.stderr
    return load(project.folder / arguments[0] / "result.json")


@pytest.fixture(scope="module")
def finding(project):
    findings = result(project, "check", "toy==v1.1").findings
    (found,) = [each for each in findings if not each.settings]
    return found


def test_check_finds_and_shrinks_what_only_it_sees(finding):
    assert (finding.checks, finding.severity) == (["zeros"], "wrong")
    assert (finding.witness.tokens, finding.witness.width) == (1, 2)
    assert "with zeros in the masked slots it gives" in finding.summary


@pytest.mark.parametrize(("version", "code"), [("v1.1", 1), ("v1.0", 0)])
def test_its_witness_is_replayed(project, finding, version, code):
    done = run(project, "replay", finding.id, version, "--from", "check/result.json")
    assert done.returncode == code, done.stdout + done.stderr


@pytest.mark.parametrize(("version", "code"), [("v1.1", 1), ("v1.0", 0)])
def test_its_script_fails_for_as_long_as_the_fault_is_there(project, finding, version, code):
    project.git("checkout", "--quiet", version)
    path = os.pathsep.join(map(str, [project.site, project.package.parent]))
    script = project.folder / f"check/repro/{finding.id}.py"
    done = subprocess.run(
        [sys.executable, "-B", script], env=os.environ | {"PYTHONPATH": path}, capture_output=True
    )
    assert (done.returncode, b"the two calls differ" in done.stderr) == (code, bool(code))


def test_upgrade_says_that_it_broke(project):
    changes = result(project, "upgrade", "toy", "v1.0", "v1.1").changes
    (change,) = [each for each in changes if not each.settings]
    assert (change.kind, change.checks, change.witness.probe) == ("regressed", ["zeros"], "zeros")
    done = run(project, "replay", change.id, "v1.0", "--from", "upgrade/result.json")
    assert done.returncode == 0, done.stdout + done.stderr

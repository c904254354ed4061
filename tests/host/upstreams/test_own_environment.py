"""`--python`, `--device` and `--dtype` from the command line, and the guide to them."""

import json
import os
import runpy
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from doc_examples import blocks, write_files
from in_process import check, wrong
from live import environment_of, run_check, run_cli
from user_files import user_file

from rlparity.host.errors import Unavailable, UsageError
from rlparity.host.upstreams.environments import installed
from rlparity.host.upstreams.interpreters import Interpreter, find_interpreter
from rlparity.host.upstreams.spec import find_upstream

GUIDE = "docs/guides/own-environment.md"
OURS = ("rlparity", "__editable__", "hypothesis", "safetensors", "typer", "pydantic", "__pycache__")


def make_environment(folder, with_torch=True):
    """A virtual environment that has torch and what it needs, but nothing of rlparity's."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir() if with_torch else ():
        if not entry.name.startswith(OURS) and entry.suffix != ".pth":
            (packages / entry.name).symlink_to(entry)
    return packages


def files_in(folder):
    return {os.path.join(root, name) for root, _, names in os.walk(folder) for name in names}


def test_a_file_is_checked_in_an_environment_that_lacks_rlparity(tmp_path):
    packages = make_environment(tmp_path / "env")
    (packages / "team_code.py").write_text(user_file("team_code.py"))
    (tmp_path / "losses.py").write_text(user_file("calls_team_code.py"))
    python, before = tmp_path / "env/bin/python", files_in(tmp_path / "env")
    assert subprocess.run([python, "-I", "-c", "import rlparity"], capture_output=True).returncode
    run = run_check("losses.py", "--python", "env/bin/python", "--cases", 0, cwd=tmp_path)
    assert (run.complete, run.findings) == (True, [])
    assert files_in(tmp_path / "env") == before


@pytest.mark.live
def test_an_upstream_is_taken_from_that_environment_and_nothing_is_installed(tmp_path, monkeypatch):
    packages = make_environment(tmp_path / "env")
    (packages / "overlay.pth").write_text(str(environment_of("torchrl").paths[0]))
    (packages / "torchrl-0.15.0+fork.dist-info").mkdir()
    (packages / "torchrl-0.15.0+fork.dist-info/METADATA").write_text(
        "Name: torchrl\nVersion: 0.15.0+fork\n"
    )
    monkeypatch.setenv("RLPARITY_CACHE", str(tmp_path / "cache"))
    arguments = "--python", tmp_path / "env", "-k", "torchrl/cispo", "--cases", 0
    done = run_cli("check", "torchrl", *arguments, "--json", "run.json", cwd=tmp_path)
    run = json.loads((tmp_path / "run.json").read_text())
    assert run["complete"], done.stdout
    assert [(each["version"], each["status"]) for each in run["upstreams"]] == [
        ("0.15.0+fork", "live")
    ]
    assert not (tmp_path / "cache").exists()


def test_an_upstream_that_the_environment_lacks_is_unavailable(tmp_path):
    with pytest.raises(Unavailable, match="verl is not installed for /their/python"):
        installed(find_upstream("verl"), Interpreter("/their/python", "3.12.0", [str(tmp_path)]))


def test_a_checkout_on_the_path_gives_the_version_that_it_declares(tmp_path):
    (tmp_path / "src/prime_rl").mkdir(parents=True)
    (tmp_path / "pyproject.toml").write_text('[project]\nversion = "0.7.0"\n')
    interpreter = Interpreter("/their/python", "3.12.0", [str(tmp_path / "src")])
    environment = installed(find_upstream("prime-rl"), interpreter)
    assert (environment.label, environment.python) == ("prime-rl 0.7.0", "/their/python")


def test_what_cannot_run_a_worker_is_named(tmp_path):
    make_environment(tmp_path / "bare", with_torch=False)
    with pytest.raises(Unavailable, match="torch is not installed"):
        find_interpreter(str(tmp_path / "bare"))
    with pytest.raises(UsageError, match="does not exist"):
        find_interpreter(str(tmp_path / "absent"))
    script = tmp_path / "python"
    script.write_text("#!/bin/sh\necho broken >&2\n")
    with pytest.raises(UsageError, match="is not executable"):
        find_interpreter(str(script))
    script.chmod(0o755)
    with pytest.raises(UsageError, match=r"not a working Python 3\. broken"):
        find_interpreter(str(script))
    pretend = "import sys; sys.version_info = (3, 10, 4); exec(sys.argv[-1])"
    script.write_text(f'#!/bin/sh\nexec {sys.executable} -c "{pretend}" "$@"\n')
    with pytest.raises(Unavailable, match=r"Python 3\.10\.4; a worker needs 3\.11"):
        find_interpreter(str(script))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["verl==0.9.0", "--python", sys.executable], "--python takes verl as it is"),
        (["--latest", "--python", sys.executable], "either --latest or --python"),
        (["--device", "GPU 0"], "--device takes a name"),
        (["--dtype", "int8"], "bfloat16"),
    ],
)
def test_wrong_usage(arguments, words):
    done = run_cli("check", *arguments)
    assert done.returncode == 2
    assert words in done.stderr


def test_a_missing_device_ends_with_3(tmp_path):
    write_files(GUIDE, tmp_path)
    done = run_cli("check", "losses.py", "--device", "cuda:99", "--exit-zero", cwd=tmp_path)
    assert done.returncode == 3
    assert "the device cuda:99 is not available" in done.stdout
    assert "0 checks passed" in done.stdout


@pytest.mark.history
def test_the_guides_fault_shows_in_bfloat16_and_its_script_passes_once_it_is_mended(tmp_path):
    write_files(GUIDE, tmp_path)
    command = next(each for each in blocks(GUIDE, "sh") if "bfloat16" in each)
    run = run_check(*shlex.split(command)[2:], "--cases", 0, cwd=tmp_path)
    (finding,) = [each for each in run.findings if each.severity == "wrong"]
    assert run.tools["dtype"] == finding.witness.case.dtype == "bfloat16"
    assert "dtype=torch.bfloat16" in finding.script

    assert wrong(check(runpy.run_path(tmp_path / "losses.py")["by_length"], cases=0)) == []

    (tmp_path / "script.py").write_text(finding.script)
    failing = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert b"AssertionError" in failing.stderr
    for name in ("losses.py", "script.py"):
        text = (tmp_path / name).read_text()
        (tmp_path / name).write_text(text.replace(".to(batch.logp)", ""))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)

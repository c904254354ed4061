"""The shipped workflows: their commands exist, and the pin gate sees a moved pin."""

import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from rlparity.host.cli.main import app

ROOT = Path(__file__).parents[3]
WORKFLOWS = [
    *ROOT.glob(".github/workflows/*.yml"),
    ROOT / "harness/host/cli/templates/workflow.yml",
]


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_a_workflow_uses_only_commands_and_options_that_exist(path):
    jobs = yaml.safe_load(path.read_text())["jobs"].values()
    script = "\n".join(step.get("run", "") for job in jobs for step in job["steps"])
    calls = re.findall(r"^\s*rlparity (\w+)(.*)", script.replace("\\\n", " "), re.MULTILINE)
    assert calls
    for name, rest in calls:
        known = {flag for each in get_command(app).commands[name].params for flag in each.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= known


def test_moved_pins_names_only_the_pin_that_moved(tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", "-C", tmp_path, *identity, *arguments], check=True)

    def write(name, pin, note=""):
        (tmp_path / "adapters" / name).mkdir(parents=True, exist_ok=True)
        text = f'name = "{name}"\npin = "{pin}"\n{note}'
        (tmp_path / "adapters" / name / "upstream.toml").write_text(text)

    (tmp_path / ".ci").mkdir()
    script = shutil.copy(ROOT / ".ci/moved-pins", tmp_path / ".ci")
    write("one", "1.0")
    write("two", "2.0")
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--no-gpg-sign", "-m", "Pin")
    write("one", "1.1")
    write("two", "2.0", "# Only a comment.")
    assert subprocess.check_output([script, "HEAD"], text=True) == "one 1.0 1.1\n"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_has_nothing_to_say():
    done = subprocess.run(["actionlint", *WORKFLOWS], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_no_action_runs_on_a_node_that_github_has_retired():
    oldest = {
        "checkout": 5,
        "setup-python": 6,
        "cache": 5,
        "upload-artifact": 6,
        "download-artifact": 7,
    }
    text = "".join(
        path.read_text() for path in [*WORKFLOWS, ROOT / ".github/actions/setup/action.yml"]
    )
    used = set(re.findall(r"actions/([\w-]+)@v(\d+)", text))
    assert {name for name, major in used if int(major) >= oldest[name]} == set(oldest)
    assert len(used) == len(oldest)


def test_the_users_workflow_installs_outside_their_project_and_has_their_submodules():
    steps = yaml.safe_load(WORKFLOWS[-1].read_text())["jobs"]["rlparity"]["steps"]
    (install,) = [each for each in steps if "pip install" in each.get("run", "")]
    assert install["working-directory"] == "${{ runner.temp }}"
    checkouts = [each for each in steps if "actions/checkout" in each.get("uses", "")]
    assert [each["with"]["submodules"] for each in checkouts] == ["recursive"] * 2


@pytest.mark.parametrize("offered", ["pip install torch==2.13.0+cpu", "--torch-backend cpu", None])
def test_torch_is_a_cpu_build_wherever_one_is_offered(monkeypatch, capsys, offered):
    commands = []

    def run(command, **_):
        commands.append(text := " ".join(command))
        return subprocess.CompletedProcess(command, "cpu" in text and str(offered) not in text)

    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("sys.argv", ["pip_install.py", "torch==2.13.0"])
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(str(ROOT / ".ci/pip_install.py"), run_name="__main__")
    assert not ended.value.code
    assert commands[-1].endswith("pip install torch==2.13.0")
    assert (offered or "--torch-backend cpu") in commands[-2]
    assert ("No CPU build" in capsys.readouterr().out) == (offered is None)

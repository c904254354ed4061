"""The shipped workflows: their commands exist, and the pin gate sees a moved pin."""

import re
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

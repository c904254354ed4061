"""`rlparity init`."""

import json
import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Option, confirm

from rlparity.host.documents import write_atomically
from rlparity.host.errors import UsageError
from rlparity.host.project.config import FILE_NAME, FORMAT, Config, find_config, read_config
from rlparity.host.project.pins.mention import Unpinned
from rlparity.host.project.project import Project
from rlparity.host.upstreams.spec import all_upstreams

WORKFLOW = Path(".github/workflows/rlparity.yml")
CONFIG = """\
format = {format}

# Upstreams, and .py files with your own targets. Versions are read from the project's pins.
check = {names}

# With a profile, only what your training reaches decides the exit code.
# [profile.{first}]
# targets = ["{first}/..."]  # `rlparity list` shows the ids; * is a wildcard
# settings = {{}}
"""


def init(
    workflow: Annotated[
        bool | None,
        Option("--workflow/--no-workflow", help="Also write a GitHub Actions workflow."),
    ] = None,
) -> None:
    """Find the upstreams that this project pins, and write rlparity.toml."""
    existing = find_config(Path.cwd())
    if existing and existing.parent == Path.cwd():
        read_config(existing)
        if not workflow:
            raise UsageError(f"{existing.name} already configures rlparity; it was left as it is.")
    else:
        names = _upstreams_in_use()
        text = CONFIG.format(format=FORMAT, names=json.dumps(names), first=names[0])
        write_atomically(Path(FILE_NAME), text)
        print(f"Wrote {FILE_NAME}. Next: rlparity check")
    if workflow is None and not WORKFLOW.exists():
        if sys.stdin.isatty():
            workflow = confirm("Write a GitHub Actions workflow for nightly runs and upgrades?")
        else:
            print("For nightly runs and an upgrade gate on GitHub: rlparity init --workflow")
    if workflow:
        _write_workflow()


def _upstreams_in_use() -> list[str]:
    project, names = Project(Path(), Config()), []
    for spec in all_upstreams():
        try:
            pin = project.pin(spec)
        except Unpinned as error:
            print(error)
            names.append(spec.name)
        else:
            if pin:
                print(f"Found {spec.name} {pin.version} in {pin.place}")
                names.append(spec.name)
    if not names:
        known = ", ".join(spec.distribution for spec in all_upstreams())
        raise UsageError(
            f"No lock file, manifest or requirements file here names any of {known}. "
            "Run it in the project's root, or name what to check: rlparity check NAME"
        )
    return names


def _write_workflow() -> None:
    if WORKFLOW.exists():
        raise UsageError(f"{WORKFLOW} exists; it was left as it is.")
    template = files("rlparity.host.cli") / "templates" / "workflow.yml"
    write_atomically(WORKFLOW, template.read_text(encoding="utf-8"))
    print(
        f"Wrote {WORKFLOW}. Set the repository variable RLPARITY_REQUIREMENT to where you install "
        "rlparity from, such as git+https://HOST/PATH@COMMIT."
    )

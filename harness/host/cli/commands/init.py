"""`rlparity init`."""

import json
import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Option, confirm

from rlparity.host.documents import write_atomically
from rlparity.host.errors import UsageError
from rlparity.host.launch.discovering import runs_in
from rlparity.host.project.config import FILE_NAME, FORMAT, Config, find_config, read_config
from rlparity.host.project.pins.mention import Unpinned
from rlparity.host.project.project import Project
from rlparity.host.upstreams.spec import all_upstreams
from rlparity.report.wording import counted, printable, some

WORKFLOW = Path(".github/workflows/rlparity.yml")
CONFIG = """\
format = {format}

# Upstreams, and .py files with your own targets. Versions are read from the project's pins.
check = {names}

# With a profile, only what your training reaches decides the exit code.
{profiles}"""
NO_PROFILE = """\
# [profile.{name}]
# runs = ["train.sh"]  # launch scripts, config files or commands
"""
MOST_RUNS = 4
"""Of one upstream, at half a minute each. Further ones are written as comments."""


def init(
    workflow: Annotated[
        bool | None,
        Option("--workflow/--no-workflow", help="Also write a GitHub Actions workflow."),
    ] = None,
    runs: Annotated[
        bool | None,
        Option("--runs/--no-runs", help="Make profiles of its launch scripts and recipes."),
    ] = None,
) -> None:
    """Find this project's pins, launch scripts and recipes, and write rlparity.toml."""
    existing = find_config(Path.cwd())
    if existing and existing.parent == Path.cwd():
        read_config(existing)
        if not workflow:
            raise UsageError(f"{existing.name} already configures rlparity; it was left as it is.")
    else:
        _write_config(runs)
    if workflow is None and not WORKFLOW.exists():
        if sys.stdin.isatty():
            workflow = confirm("Write a GitHub Actions workflow for nightly runs and upgrades?")
        else:
            print("For nightly runs and an upgrade gate on GitHub: rlparity init --workflow")
    if workflow:
        _write_workflow()


def _write_config(with_runs: bool | None) -> None:
    found = {} if with_runs is False else runs_in(Path())
    names = _upstreams_in_use(list(found))
    for name, paths in found.items():
        print(printable(f"Found {counted(len(paths), 'run')} of {name}: {some(map(str, paths))}"))
    if found and with_runs is None and sys.stdin.isatty():
        found = found if confirm("Check these as your profiles?", default=True) else {}
    profiles = "\n".join(map(_profile, found, found.values())) or NO_PROFILE.format(name=names[0])
    text = CONFIG.format(format=FORMAT, names=json.dumps(names), profiles=profiles)
    write_atomically(Path(FILE_NAME), text)
    print(f"Wrote {FILE_NAME}. Next: rlparity {'preflight' if found else 'check'}")


def _profile(name: str, paths: list[Path]) -> str:
    quoted = [json.dumps(path.as_posix(), ensure_ascii=False) for path in paths]
    lines = [f"    {'# ' * (n >= MOST_RUNS)}{each},\n" for n, each in enumerate(quoted)]
    return f"[profile.{name}]\nruns = [\n{''.join(lines)}]\n"


def _upstreams_in_use(with_runs: list[str]) -> list[str]:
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
    names += [name for name in with_runs if name not in names]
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

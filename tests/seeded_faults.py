"""A copy of an installed upstream with a fault written into it, to see that the fault is found."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from live import environment_of


@dataclass(frozen=True)
class Edit:
    file: str
    """From the folder that holds the package, as in "trl/trainer/grpo_trainer.py"."""
    old: str
    new: str
    times: int = 1
    """How often `old` occurs. An edit that no longer fits fails, and does not just do nothing."""


def with_fault(subject, folder: Path, *edits: Edit) -> str:
    """What to give `search` or the command line for the edited copy, which is put in `folder`."""
    environment = environment_of(subject)
    spec = environment.spec
    packages = folder / spec.paths[0]
    for installed in environment.paths:
        for name in spec.packages:
            # A namespace package, as prime-rl is, has parts in several folders.
            if (installed / name).is_dir() and not (packages / name / "__init__.py").exists():
                shutil.copytree(installed / name, packages / name, dirs_exist_ok=True)
    (folder / "version.txt").write_text(environment.release.version)
    for edit in edits:
        file = packages / edit.file
        text = file.read_text()
        found = text.count(edit.old)
        assert found == edit.times, f"{edit.file} has {edit.old!r} {found} times"
        file.write_text(text.replace(edit.old, edit.new))
    return f"{spec.name}=={folder}"

"""The launch scripts and recipes that lie in a project."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rlparity.host.documents import read_text
from rlparity.host.errors import UsageError
from rlparity.host.launch.finding import CONFIG_SUFFIXES, trainings_of_file, upstreams_of_config
from rlparity.host.upstreams.spec import all_upstreams

SCRIPT_SUFFIXES = (".sh", ".bash", ".slurm", ".sbatch")
DEEPEST, MOST_FILES = 5, 2000
_NOT_ITS_OWN = ("node_modules", "site-packages", "third_party", "outputs", "wandb", "tests")


def runs_in(root: Path) -> dict[str, list[Path]]:
    """By upstream, the nearest to the root first. A config that a script names is left to that."""
    scripts: dict[str, list[Path]] = {}
    configs: dict[str, list[Path]] = {}
    named: list[str] = []
    for path in sorted(_candidates(root), key=lambda each: (len(each.parts), each))[:MOST_FILES]:
        with suppress(UsageError):
            if path.suffix.lower() in SCRIPT_SUFFIXES:
                trainings = trainings_of_file(path, [], folder=root)
                named += [word for each in trainings for word in each.launch.arguments]
                for name in dict.fromkeys(each.spec.name for each in trainings):
                    scripts.setdefault(name, []).append(path)
            elif len(fitting := upstreams_of_config(path, read_text(path))) == 1:
                configs.setdefault(fitting[0].name, []).append(path)
    for name, paths in configs.items():
        unnamed = [path for path in paths if not any(path.stem in word for word in named)]
        scripts[name] = [*scripts.get(name, []), *unnamed]
    return {name: paths for name, paths in scripts.items() if paths}


def _candidates(root: Path) -> Iterator[Path]:
    """Not those of a framework that the project keeps a copy of."""
    left_out = {*_NOT_ITS_OWN, *(name for spec in all_upstreams() for name in spec.packages)}
    for folder, folders, files in os.walk(root):
        is_deep = len(Path(folder).relative_to(root).parts) >= DEEPEST
        folders[:] = [
            name
            for name in folders
            if not (is_deep or name.startswith(".") or name in left_out)
            if not Path(folder, name, "pyvenv.cfg").exists()
        ]
        suffixes = (*SCRIPT_SUFFIXES, *CONFIG_SUFFIXES)
        yield from (Path(folder, name) for name in files if name.lower().endswith(suffixes))

"""Where a project keeps its pins: beside its config, above it, or else anywhere in git."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from glob import glob
from pathlib import Path

from rlparity.host.documents import MAX_BYTES, read_toml
from rlparity.host.errors import UsageError
from rlparity.host.project.pins import pip_files, setup_files, tables
from rlparity.host.project.pins.mention import Mention, Unpinned, Weight, is_named, name_pattern
from rlparity.host.project.pins.requirement import is_its_folder
from rlparity.host.upstreams.declared import declared_name, package_in, version_in_package
from rlparity.host.upstreams.git import submodule_url, tracked_files
from rlparity.host.upstreams.spec import UpstreamSpec, all_upstreams

Reader = Callable[[UpstreamSpec, Path], Iterator[Mention]]
USUAL: dict[str, Reader] = {
    **dict.fromkeys(["uv.lock", "poetry.lock", "pdm.lock", "pylock*.toml"], tables.in_lock),
    "pyproject.toml": tables.in_manifest,
    **dict.fromkeys(["*requirements*.txt", "requirements/*.txt"], pip_files.in_requirements),
}
OTHERS: dict[str, Reader] = {
    "Pipfile.lock": tables.in_pipfile_lock,
    **dict.fromkeys(["Pipfile", "pixi.toml"], tables.in_manifest),
    **dict.fromkeys(["*requirements*.in", "*constraints*.txt"], pip_files.in_requirements),
    "setup.py": setup_files.in_setup_script,
    "setup.cfg": setup_files.in_setup_config,
    **dict.fromkeys(
        ["*environment*.y*ml", "conda*.y*ml", "env.y*ml"], pip_files.in_conda_environment
    ),
}
COMMANDS: dict[str, Reader] = dict.fromkeys(["*Dockerfile*", "*.sh"], pip_files.in_commands)
"""They count only where no other file mentions the upstream."""
_BY_SUFFIX: dict[str, Reader] = {
    "*.toml": tables.in_manifest,
    "*.py": setup_files.in_setup_script,
    "*.y*ml": pip_files.in_conda_environment,
    "*": pip_files.in_requirements,
}
DEEPEST = 3


def listed_mentions(spec: UpstreamSpec, files: Iterable[Path]) -> list[Mention]:
    """In the files that the config names."""
    return [each for path in files for each in _mentions(spec, path)]


def searched_mentions(spec: UpstreamSpec, root: Path) -> list[Mention]:
    """Those of the first place that has any."""
    folders = up_to_the_top(root)
    for index, folder in enumerate(folders):
        if found := _in_folder(spec, folder, folders[index + 1 :]):
            return found
    top = folders[-1]
    tracked = [top / each for each in tracked_files(top) if len(each.parts) <= DEEPEST + 1]
    tracked = [path for path in tracked if not _is_hidden(path.relative_to(top))]
    holders = sorted({folder for path in tracked for folder in (path, path.parent)} - {top})
    holders = [each for each in holders if each.is_dir()]
    copies = {each.name: [f for f in holders if _is_a_copy(each, f)] for each in all_upstreams()}
    if own := copies.get(spec.name):
        return [Mention(place=f"the copy at {folder}", folder=folder) for folder in own]
    # What a copy of another upstream needs is not what this project trains with.
    theirs = {folder for each in copies.values() for folder in each}
    tracked = [path for path in tracked if theirs.isdisjoint(path.parents)]
    scripts = [*tracked, *(path for path in _matching(root, COMMANDS) if path not in tracked)]
    for files, readers in ((tracked, USUAL | OTHERS), (scripts, COMMANDS)):
        chosen = (path for path in files if path.is_file() and _reader(path, readers))
        if found := [each for path in chosen for each in _if_readable(spec, path)]:
            return found
    return []


def up_to_the_top(root: Path) -> list[Path]:
    """The folder and those above it, up to the repository's own. Never the home folder's."""
    folders, whole = [root], Path(os.path.abspath(root))
    for lower, folder in zip((whole, *whole.parents), whole.parents, strict=False):
        if (lower / ".git").exists():
            return folders
        if folder == Path.home():
            break
        folders.append(folder if root.is_absolute() else Path(os.path.relpath(folder)))
    # Outside a repository, a project ends with the last folder that describes one.
    ends = [i for i, each in enumerate(folders) if i == 0 or _matching(each, USUAL | OTHERS)]
    return folders[: ends[-1] + 1]


def _in_folder(spec: UpstreamSpec, folder: Path, above: list[Path]) -> list[Mention]:
    if _is_a_copy(spec, folder):  # Run from here, Python finds it before any that is installed.
        return [Mention(place=f"the copy at {package_in(spec, folder)}", folder=folder)]
    workspace = next((each for each in above if folder.resolve() in _members(each)), folder)
    members = sorted(_members(workspace) - {folder.resolve()})
    shared = [workspace / "uv.lock", workspace / "pyproject.toml"]
    shared += [Path(os.path.relpath(each), "pyproject.toml") for each in members]
    files = dict.fromkeys([*_matching(folder, USUAL), *filter(Path.is_file, shared)])
    found = listed_mentions(spec, files)
    found += [each for path in _matching(folder, OTHERS) for each in _if_readable(spec, path)]
    own = (each for each in members if is_its_folder(spec, each))
    return found + [Mention(place=str(each), folder=each, weight=Weight.SOURCE) for each in own]


def _members(folder: Path) -> set[Path]:
    """Of the uv workspace whose root this is."""
    path = folder / "pyproject.toml"
    document = read_toml(path) if path.is_file() else {}

    def matched(key: str) -> set[Path]:
        patterns = [p for each in tables.at(document, f"tool.uv.workspace.{key}") for p in each]
        found = (glob(f"{each}/pyproject.toml", root_dir=folder) for each in patterns)
        return {(folder / file).parent.resolve() for files in found for file in files}

    return matched("members") - matched("exclude")


def _is_a_copy(spec: UpstreamSpec, folder: Path) -> bool:
    """A folder of the project's own may have the package's name, but declares no version of it."""
    if (package := package_in(spec, folder)) is None:
        is_absent = not any(folder.iterdir()) and submodule_url(folder) is not None
        return is_absent and is_its_folder(spec, folder) is True
    return (package / "__init__.py").is_file() and (
        is_named(spec, declared_name(folder) or "") or version_in_package(package) is not None
    )


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _matching(folder: Path, readers: dict[str, Reader]) -> list[Path]:
    found = (path for pattern in readers for path in sorted(folder.glob(pattern)))
    return [path for path in dict.fromkeys(found) if path.is_file()]


def _reader(path: Path, readers: dict[str, Reader]) -> Reader | None:
    return next((each for pattern, each in readers.items() if path.match(pattern)), None)


def _mentions(spec: UpstreamSpec, path: Path) -> list[Mention]:
    reader = _reader(path, USUAL | OTHERS | COMMANDS | _BY_SUFFIX) or pip_files.in_requirements
    try:
        return list(reader(spec, path))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{path}: its dependencies cannot be read: {error}.") from None


def _if_readable(spec: UpstreamSpec, path: Path) -> list[Mention]:
    """A file that only may hold pins is refused only if it has the upstream's name in it."""
    try:
        return _mentions(spec, path)
    except UsageError as error:
        with path.open(encoding="utf-8", errors="ignore") as file:
            text = file.read(MAX_BYTES).replace("\0", "")
        if isinstance(error, Unpinned) or re.search(name_pattern(spec), text):
            raise
        return []

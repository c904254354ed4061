"""The name and the version that a folder of source declares. None of its code is run."""

import ast
import configparser
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from packaging.version import Version

from rlparity.host.documents import read_python, read_text, read_toml
from rlparity.host.errors import UsageError
from rlparity.host.upstreams.git import Repository, as_version
from rlparity.host.upstreams.spec import UpstreamSpec

TOP_LEVEL_FILES = ("pyproject.toml", "version.txt", "VERSION", "setup.py", "setup.cfg")
_IN_A_PACKAGE = ("version/version", "VERSION", "_version.py", "version.py", "__init__.py")


def package_in(spec: UpstreamSpec, tree: Path) -> Path | None:
    folders = (tree / path / spec.packages[0] for path in spec.paths)
    return next((folder for folder in folders if folder.is_dir()), None)


def declared_name(tree: Path) -> str | None:
    files = (tree / name for name in ("pyproject.toml", "setup.cfg", "setup.py"))
    return next((name for file in files for name in _values(file, "name")), None)


def installed_version(spec: UpstreamSpec, path: list[str]) -> Version | None:
    found = next(iter(distributions(name=spec.distribution, path=path)), None)
    return as_version(found.version) if found else None


def version_in_package(package: Path) -> Version | None:
    return _first_version([package / name for name in _IN_A_PACKAGE])


def version_of_folder(spec: UpstreamSpec, tree: Path) -> Version | None:
    repository = Repository.at(tree)
    head = repository.commit("HEAD") if repository else None
    return version_of_tree(
        spec, tree, repository.nearest_version(head) if repository and head else None
    )


def version_of_tree(spec: UpstreamSpec, tree: Path, tagged: Version | None) -> Version | None:
    """A release is often tagged off the main branch, so either clue may lag."""
    package = package_in(spec, tree)
    top = [tree / name for name in TOP_LEVEL_FILES]
    name = declared_name(tree)
    if name and spec.packages[0] not in name.lower().replace("-", "_"):
        # Another project that holds a copy of the package: its version and tags are its own.
        top, tagged = [], None
    declared = _first_version(top[:2]) or installed_version(spec, [str(tree)])
    if declared is None and (
        declared := (package and version_in_package(package)) or _first_version(top[2:])
    ):
        # Such a file names the next release all through the commits that follow the last.
        is_next = tagged and declared.release[:2] <= (tagged.major, tagged.minor + 1)
        declared = None if declared.is_devrelease and is_next else declared
    newest = max(filter(None, (declared, tagged)), default=None)
    return newest and Version(newest.public)


def _first_version(files: list[Path]) -> Version | None:
    found = (as_version(text) for file in files for text in _values(file, "version"))
    return next(filter(None, found), None)


def _values(file: Path, key: str) -> Iterator[str]:
    """A file that cannot be read declares nothing."""
    if not file.is_file():
        return
    try:
        if file.suffix == ".toml":
            document = read_toml(file)
            tables = document.get("project", {}), document.get("tool", {}).get("poetry", {})
            yield from (str(table[key]) for table in tables if key in table)
        elif file.suffix == ".cfg":
            parser = configparser.ConfigParser(interpolation=None)
            parser.read_string(read_text(file))
            yield from filter(None, [parser.get("metadata", key, fallback="")])
        elif file.suffix == ".py":
            yield from _assigned(read_python(file), key)
        else:
            yield read_text(file).strip()
    except (UsageError, AttributeError, configparser.Error):
        return


def _assigned(module: ast.Module, key: str) -> Iterator[str]:
    """As `__version__ = "..."` at the top level, or as `setup(version="...")`."""
    values: list[Any] = [
        each.value
        for each in module.body
        if isinstance(each, ast.Assign) and f"__{key}__" in map(ast.unparse, each.targets)
    ]
    calls = (each for each in ast.walk(module) if isinstance(each, ast.Call))
    for call in (each for each in calls if ast.unparse(each.func).endswith("setup")):
        values += [each.value for each in call.keywords if each.arg == key]
    return (str(each.value) for each in values if isinstance(each, ast.Constant))

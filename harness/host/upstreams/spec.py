"""The upstreams that installed adapters describe. Their Python is never imported here."""

import sys
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from rlparity.host.documents import Strict, read_toml, validated
from rlparity.host.errors import UsageError, suggestion

GROUP = "rlparity.adapters"
PYTHON = "{}.{}".format(*sys.version_info)


class Dependencies(Strict):
    versions: str = ""
    requires: list[str] = []


class LaunchSigns(Strict):
    """What tells its trainings from other programs and files, mostly as regular expressions."""

    programs: list[str] = []
    """Its console scripts."""
    own: str | None = None
    """In a command that starts a trainer of its own. A script's path is written as a module."""
    recipe_command: str | None = None
    recipe_source: str | None = None
    """In the command of another entry point that trains with it, or else in that one's file."""
    no_training: str | None = None
    config: str | None = None
    """In a config file with one of these suffixes."""
    suffixes: list[str] = [".yaml", ".yml"]


class UpstreamSpec(Strict):
    """An adapter's upstream.toml, and where it was found."""

    name: str
    distribution: str
    pin: str
    oldest: str
    packages: list[str]
    repository: str
    from_git: bool = False
    paths: list[str] = ["."]
    with_dependencies: bool = True
    keep: list[str] = []
    """Without `with_dependencies`: those that are installed even so, as the release pins them."""
    exclude: list[str] = []
    environment: dict[str, str] = {}
    on_a_gpu: dict[str, str] = {}
    """What differs in `environment` under a `--device` other than the CPU."""
    dependencies: list[Dependencies] = []
    launch: LaunchSigns = LaunchSigns()
    adapter: str
    folder: Path

    @property
    def lock_file(self) -> Path:
        """For this Python: another may have no wheels for the same versions."""
        return self.folder / ("pin.lock" if PYTHON == "3.11" else f"pin-{PYTHON}.lock")

    def requires(self, version: Version) -> list[str]:
        base = Version(version.base_version)
        return [
            requirement
            for each in self.dependencies
            if base in SpecifierSet(each.versions)
            for requirement in each.requires
        ]


def package_folder(package: str) -> Path | None:
    try:
        found = find_spec(package)
    except ImportError:
        return None
    locations = list(found.submodule_search_locations or ()) if found else []
    return Path(locations[0]) if locations else None


@cache
def _adapters() -> dict[str, tuple[str, Path]]:
    return {
        entry.name: (entry.module, folder)
        for entry in entry_points(group=GROUP)
        if (folder := package_folder(entry.module)) and (folder / "upstream.toml").is_file()
    }


def upstream_names() -> list[str]:
    return sorted(_adapters())


@cache
def find_upstream(name: str) -> UpstreamSpec:
    """By its name or its distribution's, in any letter case."""
    wanted = canonicalize_name(name)
    if wanted in _adapters():
        adapter, folder = _adapters()[wanted]
        path = folder / "upstream.toml"
        table = read_toml(path) | {"adapter": adapter, "folder": folder}
        return validated(UpstreamSpec, table, path)
    for spec in map(find_upstream, filter(wanted.startswith, upstream_names())):
        if canonicalize_name(spec.distribution) == wanted:
            return spec
    for entry in entry_points(group=GROUP):
        if entry.name == wanted:
            raise UsageError(
                f"The adapter of {wanted}, {entry.module}, "
                "is not an installed package with an upstream.toml."
            )
        if canonicalize_name(entry.name) == wanted:
            raise UsageError(f"The entry point {entry.name!r} must be named {wanted!r}.")
    raise UsageError(f"Unknown upstream {name!r}. {suggestion(wanted, upstream_names())}")


def all_upstreams() -> list[UpstreamSpec]:
    return [find_upstream(name) for name in upstream_names()]

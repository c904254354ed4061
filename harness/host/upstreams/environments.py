"""From what the user names (a release, a ref, a checkout, a file) to what a worker runs in."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version as version_here
from pathlib import Path

from packaging.version import Version

from rlparity.host.errors import INTERRUPTED, Unavailable, UsageError
from rlparity.host.progress import announce
from rlparity.host.upstreams.declared import (
    installed_version,
    package_in,
    version_of_folder,
    version_of_tree,
)
from rlparity.host.upstreams.git import Repository, as_version, clone
from rlparity.host.upstreams.interpreters import Interpreter
from rlparity.host.upstreams.overlays import overlay, torch_conflict
from rlparity.host.upstreams.releases import (
    latest,
    no_such_version,
    release_date,
    releases,
    require_supported,
)
from rlparity.host.upstreams.spec import UpstreamSpec
from rlparity.host.upstreams.trees import export
from rlparity.model.requests import (
    WITHOUT_TF32,
    FileSource,
    Listing,
    Release,
    Source,
    UpstreamSource,
)
from rlparity.model.targets import Upstream

THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "WANDB_MODE": "disabled",
    "RAY_USAGE_STATS_ENABLED": "0",
    "TOKENIZERS_PARALLELISM": "false",
}


@dataclass(frozen=True, kw_only=True)
class Environment:
    source: Source
    spec: UpstreamSpec | None = None
    paths: list[Path] = field(default_factory=list)
    """They go first on sys.path."""
    python: str = sys.executable
    made_from: Path | str | None = None
    """A checkout, or URL@COMMIT. None for a release from an index."""
    origin: str = ""
    """Where its version came from, in words."""
    large_tensors: bool = False
    device: str = "cpu"
    find_upstream: "Callable[[str], Environment | Upstream] | None" = None
    """Of a user's file: where the NAME[==VERSION] that a target claims to equal runs."""

    @property
    def label(self) -> str:
        if isinstance(self.source, FileSource):
            return self.source.path
        return f"{self.release.name} {self.release.version}"

    @property
    def is_the_users(self) -> bool:
        """An upstream as they installed it, and not in an overlay."""
        return self.spec is not None and not self.paths

    @property
    def release(self) -> Release:
        assert isinstance(self.source, UpstreamSource)
        return self.source.release

    @cached_property
    def conflict(self) -> str | None:
        """With the host's torch. It may run all the same, so this is said and stops nothing."""
        return torch_conflict(self.paths[-1], version_here("torch")) if self.paths else None

    def upstream(self, listing: Listing | None, failure: BaseException | None) -> Upstream:
        """For the result: it is live if its targets could be listed."""
        return Upstream(
            name=self.release.name,
            version=self.release.version,
            status="live" if listing else "unavailable",
            reason=None if listing else str(failure or INTERRUPTED),
            conflict=self.conflict,
            coverage=listing.coverage if listing else [],
            settings=listing.settings if listing else [],
        )

    def variables(self) -> dict[str, str]:
        """The whole process environment of a worker, or of a script run beside the upstream."""
        variables = os.environ | dict.fromkeys(THREADS, "1") | OFFLINE
        variables |= {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"}
        if self.device != "cpu":
            variables = WITHOUT_TF32 | variables
        if self.spec:
            variables |= self.spec.environment
            variables |= {} if self.device == "cpu" else self.spec.on_a_gpu
        if self.large_tensors:
            # Without huge pages, two thirds of the time on a large batch goes to page faults.
            variables.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        if self.python != sys.executable:
            variables["PYTHONDONTWRITEBYTECODE"] = "1"  # The user's environment stays as it is.
        if self.paths:
            inherited = filter(None, [variables.get("PYTHONPATH")])
            variables["PYTHONPATH"] = os.pathsep.join([*map(str, self.paths), *inherited])
            # An overlay is compiled as it is imported, which halves every later start.
            variables.pop("PYTHONDONTWRITEBYTECODE", None)
        return variables


def file_environment(path: Path, interpreter: Interpreter | None = None) -> Environment:
    if not path.is_file():
        raise UsageError(f"{path}: no such file.")
    python = interpreter.executable if interpreter else sys.executable
    return Environment(source=FileSource(path=str(path)), python=python)


def resolve(
    spec: UpstreamSpec,
    version: str | None = None,
    source: Path | None = None,
    fork: str | None = None,
) -> Environment:
    """Install what is missing. `version` is a release, `latest`, a git ref or a folder.

    Without a version, a `source` that has a work tree is taken as it stands; otherwise the pin.
    """
    if version and _names_a_folder(version):
        source, version = Path(version).expanduser(), None
    if source is not None and not source.is_dir():
        raise UsageError(f"{source}: no such folder.")
    repository = Repository.at(source) if source else None
    if source and (repository is None or (version is None and is_checkout(source))):
        return _checkout(spec, source.absolute(), version)
    version = latest(spec, source) if version == "latest" else version or spec.pin
    number = as_version(version)
    if number and not _may_be_commit(version):
        require_supported(spec, number)
        if not (spec.from_git or repository or fork):
            return _release(spec, number)
    return _ref(spec, repository or clone(spec, fork), version)


def is_checkout(source: Path) -> bool:
    """As opposed to a bare repository."""
    return (source / ".git").exists() or Repository.at(source) is None


def installed(spec: UpstreamSpec, interpreter: Interpreter | None = None) -> Environment:
    python = interpreter.executable if interpreter else sys.executable
    path = interpreter.path if interpreter else sys.path
    number = installed_version(spec, path) or _version_of_tree_in(spec, path)
    if number is None:
        raise Unavailable(f"{spec.distribution} is not installed for {python}")
    require_supported(spec, number)
    return replace(upstream_environment(spec, str(number), number, []), python=python)


def _version_of_tree_in(spec: UpstreamSpec, path: list[str]) -> Version | None:
    """A checkout on PYTHONPATH has no metadata, but it may declare its version or have tags."""
    holders = (Path(each) for each in path if Path(each, spec.packages[0]).is_dir())
    if (holder := next(holders, None)) is None:
        return None
    return version_of_folder(spec, holder.parent if holder.name in spec.paths else holder)


def upstream_environment(
    spec: UpstreamSpec, label: str, number: Version, paths: list[Path], *, past: bool = False
) -> Environment:
    """`past` is for code that may have moved on from the release `number`."""
    pin = Version(spec.pin)
    source = UpstreamSource(
        release=Release(name=spec.name, version=label, number=number.release),
        adapter=spec.adapter,
        packages=spec.packages,
        newer_than_known=Version(number.public) > pin or (past and number == pin),
    )
    return Environment(source=source, spec=spec, paths=paths)


def _names_a_folder(version: str) -> bool:
    is_word = version == "latest" or as_version(version) is not None
    return version.startswith((".", "/", "~")) or (not is_word and Path(version).is_dir())


def _may_be_commit(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{7,40}", text) is not None


def _release(spec: UpstreamSpec, number: Version) -> Environment:
    packages = overlay(spec, number, lambda: release_date(spec, number))
    exact = installed_version(spec, [str(packages)]) or number
    return upstream_environment(spec, str(exact), exact, [packages])


def _ref(spec: UpstreamSpec, repository: Repository, ref: str) -> Environment:
    number = None if _may_be_commit(ref) else as_version(ref)
    fixed = number in repository.tags() or (_may_be_commit(ref) and repository.commit(ref))
    if not fixed:
        repository.fetch()
    tags = repository.tags()
    commit = repository.commit(tags.get(number, ref) if number else ref)
    if commit is None and number is None:
        commit = repository.commit_outside_branches(ref)
    if commit is None:
        source = None if repository.remote else repository.path
        raise no_such_version(spec, ref, releases(spec, source))
    tree = export(repository, spec, commit)
    _require_package(spec, tree)
    if number not in tags:
        number = max(repository.tags("--points-at", commit), default=None)
    if number:
        found = _tree(spec, tree, tags[number], number, repository, past=False)
    else:
        tagged = repository.nearest_version(commit)
        number = version_of_tree(spec, tree, tagged) or _assumed(spec, ref)
        found = _tree(spec, tree, f"{number}+g{commit[:9]}", number, repository, past=True)
    # A folder on this machine is taken for a clone of the upstream's own repository.
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", repository.remote or "")
    return replace(found, made_from=f"{url if '://' in url else spec.repository}@{commit}")


def _checkout(spec: UpstreamSpec, folder: Path, stated: str | None) -> Environment:
    if stated is not None and as_version(stated) is None:
        raise UsageError(f"{folder} is not a git repository, so it has no {stated!r}.")
    _require_package(spec, folder)
    number = as_version(stated or "") or version_of_folder(spec, folder) or _assumed(spec, folder)
    label = f"{number.public}+local.{_fingerprint(spec, folder)}"
    return replace(
        _tree(spec, folder, label, number, Repository.at(folder), past=True), made_from=folder
    )


def _fingerprint(spec: UpstreamSpec, folder: Path) -> str:
    """An edit gives a checkout another version, so that no acceptance of a change outlives it."""
    digest = hashlib.sha256()
    for package in (folder / path / name for path in spec.paths for name in spec.packages):
        for file in sorted(package.rglob("*")):
            if file.suffix in (".py", ".yaml", ".toml") and file.is_file():
                digest.update(file.read_bytes())
    return digest.hexdigest()[:7]


def _require_package(spec: UpstreamSpec, tree: Path) -> None:
    if package_in(spec, tree) is None:
        expected = os.path.normpath(f"{spec.paths[0]}/{spec.packages[0]}")
        raise UsageError(f"{tree} is not a checkout of {spec.name}: it has no folder {expected}.")


def _assumed(spec: UpstreamSpec, what: object) -> Version:
    announce(f"{what} declares no version, so it is taken for {spec.name} {spec.pin}")
    return Version(spec.pin)


def _tree(
    spec: UpstreamSpec,
    tree: Path,
    label: str,
    number: Version,
    repository: Repository | None,
    *,
    past: bool,
) -> Environment:
    paths = [tree / path for path in spec.paths if (tree / path).is_dir()]
    require_supported(spec, number)
    packages = _dependencies(spec, number, repository)
    return upstream_environment(spec, label, number, [*paths, packages], past=past)


def _dependencies(spec: UpstreamSpec, number: Version, repository: Repository | None) -> Path:
    """The overlay of the nearest release, which the tree then shadows."""
    base = Version(number.base_version)
    if spec.from_git:
        tag = repository.tags().get(base) if repository else None
        return overlay(spec, base, lambda: repository.date(tag) if repository and tag else None)
    nearest = min(base, Version(spec.pin))
    try:
        return overlay(spec, nearest, lambda: release_date(spec, nearest))
    except UsageError:
        earlier = [each for each in map(Version, releases(spec)) if each <= nearest]
        before = max(earlier, default=Version(spec.pin))
        return overlay(spec, before, lambda: release_date(spec, before))

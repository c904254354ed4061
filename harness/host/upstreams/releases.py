"""Which releases an upstream has, on the package index or as tags."""

from datetime import datetime
from pathlib import Path

from packaging.version import Version

from rlparity.host.errors import Unavailable, UsageError
from rlparity.host.upstreams.git import Repository, clone
from rlparity.host.upstreams.index import published
from rlparity.host.upstreams.spec import UpstreamSpec


def repository_of(spec: UpstreamSpec, source: Path | None = None) -> Repository:
    if source is None:
        return clone(spec)
    if repository := Repository.at(source):
        return repository
    raise UsageError(f"{source} is not a git repository, so it has no other versions.")


def releases(spec: UpstreamSpec, source: Path | None = None) -> list[str]:
    """The supported final releases, oldest first. Always asks the index or the remote."""
    if spec.from_git or source:
        repository = repository_of(spec, source)
        repository.fetch()
        names = repository.tags()
    else:
        found = published(spec.distribution)
        names = {version: str(version) for version, each in found.items() if not each.yanked}
    oldest = Version(spec.oldest)
    return [name for each, name in names.items() if each >= oldest and not each.is_prerelease]


def latest(spec: UpstreamSpec, source: Path | None = None) -> str:
    if found := releases(spec, source):
        return found[-1]
    raise Unavailable(f"no release from {spec.oldest} on was found")


def release_date(
    spec: UpstreamSpec, version: Version, source: Path | None = None
) -> datetime | None:
    if spec.from_git:
        repository = repository_of(spec, source)
        tag = repository.tags().get(version)
        return repository.date(tag) if tag else None
    found = published(spec.distribution)  # As for pip, an exact pin may name a yanked release.
    if version not in found:
        raise no_such_version(spec, str(version), releases(spec))
    return found[version].date


def no_such_version(spec: UpstreamSpec, version: str, known: list[str]) -> UsageError:
    recent = ", ".join(known[-12:]) or "none"
    return UsageError(f"{spec.name} has no version {version}. Supported releases: {recent}.")


def require_supported(spec: UpstreamSpec, version: Version) -> None:
    if Version(version.base_version) < Version(spec.oldest):
        raise UsageError(
            f"{spec.name} {version} is too old: the oldest supported version is {spec.oldest}."
        )

"""What a command was asked to look at: upstreams at some version, and the user's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rlparity.host.errors import Unavailable, UsageError
from rlparity.host.progress import announce
from rlparity.host.upstreams.environments import (
    Environment,
    file_environment,
    installed,
    is_checkout,
    resolve,
)
from rlparity.host.upstreams.git import split_git_url
from rlparity.host.upstreams.interpreters import Interpreter
from rlparity.host.upstreams.spec import UpstreamSpec, find_upstream
from rlparity.model.targets import Upstream
from rlparity.redaction import without_credentials


@dataclass(frozen=True)
class NamedUpstream:
    spec: UpstreamSpec
    version: str | None = None
    fork: str | None = None
    origin: str | None = None
    """Where the version came from, if that takes more than the arguments to tell."""


UpstreamOrFile = NamedUpstream | Path


def parse_subject(text: str) -> UpstreamOrFile:
    name, separator, version = text.partition("==")
    if text.endswith(".py") and (not separator or Path(text).exists()):
        return Path(text)
    if not separator and "/" in text:
        raise UsageError(f"{text} is neither an upstream's name nor a .py file.")
    if separator and not version.strip():
        raise UsageError(f"{text!r} lacks a version after '=='.")
    if any(sign in name for sign in "<>=~!@"):
        raise UsageError(f"{text!r}: name one version, as NAME==VERSION.")
    return at_version(find_upstream(name.strip()), version.strip() or None)


def at_version(spec: UpstreamSpec, version: str | None) -> NamedUpstream:
    """`git+URL@REF` is a ref of a fork."""
    if not (version and version.startswith("git+")):
        return NamedUpstream(spec, version)
    fork, ref = split_git_url(version)
    if ref is None:
        raise UsageError(f"{version} lacks a tag or a commit after '@'.")
    return NamedUpstream(spec, ref, fork)


def prepare(
    subjects: Sequence[UpstreamOrFile],
    sources: Mapping[str, Path],
    *,
    use_installed: bool = False,
    interpreter: Interpreter | None = None,
) -> tuple[list[Environment], list[Upstream]]:
    """The environments, files first and each once; and the upstreams that could not be had."""
    files = {each.resolve(): each for each in subjects if isinstance(each, Path)}
    environments = [file_environment(path, interpreter) for path in files.values()]
    flag = "--python" if interpreter else "--installed"
    unavailable = []
    for wanted in (each for each in subjects if isinstance(each, NamedUpstream)):
        spec, source = wanted.spec, sources.get(wanted.spec.name)
        if use_installed and (wanted.version or source):
            raise UsageError(f"{flag} takes {spec.name} as it is: give no version or source.")
        try:
            found = (
                installed(spec, interpreter)
                if use_installed
                else resolve(spec, wanted.version, source, wanted.fork)
            )
        except Unavailable as error:
            version = "installed" if use_installed else wanted.version or spec.pin
            announce(f"{spec.name} {version}, {_origin(wanted, source, use_installed)}")
            unavailable.append(
                Upstream(name=spec.name, version=version, status="unavailable", reason=str(error))
            )
        else:
            if all(found.label != other.label for other in environments):
                origin = _origin(wanted, source, use_installed, found)
                environments.append(replace(found, origin=origin))
                announce(f"{found.label}, {origin}")
                if found.conflict:
                    announce(f"Warning: {found.conflict}")
    return environments, unavailable


def _origin(
    wanted: NamedUpstream, source: Path | None, is_installed: bool, found: Environment | None = None
) -> str:
    if is_installed:
        return f"as installed for {found.python}" if found else "as asked for"
    if source and wanted.version is None and is_checkout(source):
        return f"the checkout at {source}"
    given = "the newest release" if wanted.version == "latest" else "as asked for"
    origin = wanted.origin or (given if wanted.version else "the built-in pin")
    repository = source or (wanted.fork and without_credentials(wanted.fork))
    return f"{origin}, from {repository}" if repository else origin

"""What a command was asked to look at: upstreams at some version, and the user's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlparity.host.errors import Unavailable, UsageError
from rlparity.host.upstreams.environments import Environment, file_environment, installed, resolve
from rlparity.host.upstreams.interpreters import Interpreter
from rlparity.host.upstreams.spec import UpstreamSpec, find_upstream
from rlparity.model.targets import Upstream


@dataclass(frozen=True)
class NamedUpstream:
    spec: UpstreamSpec
    version: str | None = None
    fork: str | None = None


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
    return NamedUpstream(find_upstream(name.strip()), version.strip() or None)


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
            unavailable.append(
                Upstream(name=spec.name, version=version, status="unavailable", reason=str(error))
            )
        else:
            if all(found.label != other.label for other in environments):
                environments.append(found)
    return environments, unavailable

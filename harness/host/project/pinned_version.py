"""The version of an upstream that a project pins, read from the project's files at each run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from rlparity.host.errors import UsageError
from rlparity.host.project.pin_files import Mention, mentions
from rlparity.host.upstreams.git import as_version
from rlparity.host.upstreams.spec import UpstreamSpec


class Unpinned(UsageError):
    """The project depends on the upstream, but its files do not settle on one version."""


@dataclass(frozen=True)
class Pin:
    version: str
    """A release, a git ref or a folder."""
    fork: str | None
    """The repository of a git pin."""
    place: str


def find_pin(spec: UpstreamSpec, files: Sequence[Path]) -> Pin | None:
    """None if the project does not mention it."""
    names = {canonicalize_name(spec.distribution)}
    found = [mention for path in files for mention in mentions(path, names)]
    if not found:
        return None
    # A marker only chooses among pins: a check on a laptop is about the cluster's pin too.
    applying = [each for each in found if each.marker is None or each.marker.evaluate()]
    found = applying if any(map(_exact, applying)) else found
    # A lock holds the commit that another file's tag or branch was resolved to.
    if any(each.locked for each in found):
        found = [each for each in found if each.locked or not each.repository]
    pins = [pin for each in found if (pin := _exact(each))]
    remedy = f'name a version, as in "{spec.name}=={spec.pin}"'
    if not pins:
        first = max(found, key=lambda each: each.repository is not None)
        asked = "from git with no tag or commit" if first.repository else str(first.specifier)
        raise Unpinned(
            f"{first.place} asks for {spec.distribution} {asked or 'at any version'}, and no lock "
            f"file says which version that is. Lock it (`uv lock`), pin it, or {remedy}."
        )
    pin = next((each for each in pins if each.fork), pins[0])
    if other := _contradiction(pin, found):
        raise Unpinned(
            f"{pin.place} pins {spec.distribution} to {pin.version}, but {other.place} asks for "
            f"{other.ref or other.folder or other.specifier}. Make them agree, list the file that "
            f"counts under `pins` in rlparity.toml, or {remedy}."
        )
    return pin


def _exact(mention: Mention) -> Pin | None:
    if mention.folder:
        return Pin(str(mention.folder.resolve()), None, mention.place)
    if mention.repository:
        return Pin(mention.ref, mention.repository, mention.place) if mention.ref else None
    for each in mention.specifier:
        if each.operator in ("==", "===") and (version := as_version(each.version)):
            return Pin(version.public, None, mention.place)  # +cu128 is the same Python code.
    return None


def _contradiction(pin: Pin, found: list[Mention]) -> Mention | None:
    version = as_version(pin.version)
    for mention in found:
        other = _exact(mention)
        if other is None:
            agrees = version is None or mention.specifier.contains(version, prereleases=True)
        else:
            agrees = (as_version(other.version) or other.version) == (version or pin.version)
        if not agrees:
            return mention
    return None

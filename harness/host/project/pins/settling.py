"""The one version on which a project's mentions of an upstream settle."""

from dataclasses import dataclass
from pathlib import Path

from rlparity.host.project.pins.mention import Mention, Unpinned, Weight
from rlparity.host.upstreams.git import as_version
from rlparity.host.upstreams.spec import UpstreamSpec
from rlparity.redaction import without_credentials


@dataclass(frozen=True)
class Pin:
    version: str
    """A release, a git ref or a folder."""
    fork: str | None
    """The repository of a git pin."""
    place: str
    is_folder: bool = False


def settle(spec: UpstreamSpec, found: list[Mention]) -> Pin | None:
    """None if the project does not mention it."""
    if not found:
        return None
    found = _those_that_count(found)
    pins = [pin for each in found if (pin := _exact(each))]
    remedy = f'name a version, as in "{spec.name}=={spec.pin}"'
    if doubtful := next((each for each in found if each.doubt), None):
        raise Unpinned(
            f"{doubtful.place}: the version of {spec.distribution} is not certain: "
            f"{doubtful.doubt}. Pin it in a file that `pins` lists in rlparity.toml, or {remedy}."
        )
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
            f"{other.ref or other.folder or other.repository or other.specifier}. Make them agree, "
            f"list the file that counts under `pins` in rlparity.toml, or {remedy}."
        )
    if "$" in f"{pin.version}{pin.fork and without_credentials(pin.fork)}":
        raise Unpinned(
            f"{pin.place} takes {spec.distribution} from a variable. Pin it, or {remedy}."
        )
    if pin.is_folder and not any(Path(pin.version).glob("*")):
        raise Unpinned(
            f"{pin.place} takes {spec.distribution} from {pin.version}, which is missing or empty. "
            f"Check it out (`git submodule update --init`), or {remedy}."
        )
    return pin


def _those_that_count(found: list[Mention]) -> list[Mention]:
    found = [each for each in found if each.likely] or found
    # A marker only chooses among pins: a check on a laptop is about the cluster's pin too.
    applying = [each for each in found if each.marker is None or each.marker.evaluate()]
    found = applying if any(map(_exact, applying)) else found
    heaviest = max(each.weight or Weight.DEPENDENCY for each in found)
    found = [each for each in found if each.weight in (None, heaviest)]
    # A lock holds what another file's tag, branch or archive was resolved to.
    if any(each.locked for each in found):
        found = [each for each in found if each.locked or not (each.repository or each.doubt)]
    return found


def _exact(mention: Mention) -> Pin | None:
    if mention.folder:
        return Pin(str(mention.folder.resolve()), None, mention.place, is_folder=True)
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
            fits = version is None or mention.specifier.contains(version, prereleases=True)
            agrees = fits and (mention.repository is None or pin.fork is not None)
        else:
            agrees = (as_version(other.version) or other.version) == (version or pin.version)
        if not agrees:
            return mention
    return None

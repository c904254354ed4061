"""One requirement in any of pip's spellings: a name, a URL, an archive or a folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_sdist_filename, parse_wheel_filename

from rlparity.host.project.pins.mention import Mention, Unpinned, is_named, name_pattern
from rlparity.host.upstreams.declared import declared_name, package_in
from rlparity.host.upstreams.git import split_git_url, submodule_url
from rlparity.host.upstreams.spec import UpstreamSpec
from rlparity.redaction import remember

_NAMED_LOCATION = re.compile(r"([\w.-]+)\s*(?:\[[^\]]*\])?\s*@\s*(\S.*)")
_LOCATION = re.compile(r"[.~/]|\$\{?\w+\}?/|[\w.-]+/|[a-z]+[+:]|\S+\.(whl|zip|tar\.gz)\b")
# As GitHub and GitLab serve a commit or a tag.
_ARCHIVE = re.compile(
    r"(https?://.+?)(?:/-)?/archive/(?:refs/(?:tags|heads)/)?([^/]+?)(?:/[^/]+)?\.(?:zip|tar\.gz)"
)


def from_requirement(
    spec: UpstreamSpec, text: str, place: str, base: Path, *, editable: bool = False
) -> Iterator[Mention]:
    """Nothing if it is about another distribution, whose spelling is then not judged."""
    text = text.strip()
    named = _NAMED_LOCATION.fullmatch(text)
    is_folder = editable and not re.search(r"[<>=]", text)
    if named or is_folder or _LOCATION.match(text):
        location, *marker = re.split(r"\s+;\s*|;\s+", named[2] if named else text, maxsplit=1)
        for each in from_location(spec, location, place, base, named[1] if named else None):
            yield replace(each, marker=Marker(marker[0]) if marker else None)
    elif is_named(spec, re.split(r"[^\w.-]", text)[0]):
        try:
            found = Requirement(text)
        except InvalidRequirement as error:
            cause = str(error).partition("\n")[0]
            raise Unpinned(f"{place}: {text!r} is not a valid requirement: {cause}.") from None
        yield Mention(place=place, specifier=found.specifier, marker=found.marker)


def from_location(
    spec: UpstreamSpec, location: str, place: str, base: Path, name: str | None = None
) -> Iterator[Mention]:
    remember(location)
    location, _, fragment = location.partition("#")
    location = re.sub(r"\[[\w\s,.-]*\]$", "", location)
    name = name or re.split(r"[^\w.-]", parse_qs(fragment).get("egg", [""])[0])[0]
    if name and not is_named(spec, name):
        return
    found, is_sure = _located(spec, location, place, base)
    if name or is_sure:
        yield found
    elif is_sure is None and re.search(name_pattern(spec), location):
        doubt = f"it may be a fork of {spec.name}; if so, write `{spec.distribution} @` before it"
        yield Mention(place=place, doubt=doubt, likely=False)


def _located(
    spec: UpstreamSpec, location: str, place: str, base: Path
) -> tuple[Mention, bool | None]:
    """And whether the location itself shows that it is the upstream's; None if it does not say."""
    found = Mention(place=place)
    if location.startswith(("git+", "git://")):
        repository, ref = split_git_url(location)
        return replace(found, repository=repository, ref=ref), _is_its_repository(spec, repository)
    if archive := _ARCHIVE.fullmatch(location):
        found = replace(found, repository=archive[1], ref=unquote(archive[2]))
        return found, _is_its_repository(spec, archive[1])
    is_url = "://" in location or location.startswith("file:")
    location = re.sub(r"^(file:///?)?(\$\{PROJECT_ROOT\}|\{root:uri\})", "file:.", location)
    path = unquote(urlsplit(location).path) if is_url else location
    for parse in (parse_wheel_filename, parse_sdist_filename):
        with suppress(ValueError):
            name, version = parse(PurePosixPath(path).name)[:2]
            return replace(found, specifier=SpecifierSet(f"=={version}")), is_named(spec, name)
    if (is_url and not location.startswith("file:")) or path.endswith((".zip", ".gz", ".whl")):
        return replace(found, doubt="the archive's name gives no version"), None
    folder = base / Path(path).expanduser()
    return replace(found, folder=folder), is_its_folder(spec, folder)


def _is_its_repository(spec: UpstreamSpec, url: str) -> bool | None:
    own, theirs = (re.split("[/:]", each.rstrip("/"))[-1] for each in (spec.repository, url))
    theirs = theirs.removesuffix(".git")
    return is_named(spec, theirs) or theirs.lower() == own.lower() or None


def is_its_folder(spec: UpstreamSpec, folder: Path) -> bool | None:
    package = package_in(spec, folder)
    if package and (package / "__init__.py").is_file():
        return True
    if name := declared_name(folder):
        return is_named(spec, name)
    url = submodule_url(folder)
    return is_named(spec, folder.resolve().name) or (url and _is_its_repository(spec, url)) or None

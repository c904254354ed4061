"""What lock files, pyproject.toml and requirements files say about a distribution."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from rlparity.host.documents import read_text, read_toml
from rlparity.host.errors import UsageError

SEARCHED = ("uv.lock", "poetry.lock", "pyproject.toml", "*requirements*.txt", "requirements/*.txt")


@dataclass(frozen=True, kw_only=True)
class Mention:
    name: str
    place: str
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    repository: str | None = None
    ref: str | None = None
    folder: Path | None = None
    marker: Marker | None = None
    locked: bool = False


def pin_files(root: Path) -> list[Path]:
    return [path for pattern in SEARCHED for path in sorted(root.glob(pattern)) if path.is_file()]


def mentions(path: Path, names: Collection[str]) -> list[Mention]:
    """Of the distributions with these canonical names. Other entries are not judged."""
    try:
        if path.name in ("uv.lock", "poetry.lock"):
            return list(_lock(path, names))
        if path.suffix == ".toml":
            return list(_pyproject(path, names))
        return list(_requirements(path, names, set()))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{path}: its dependencies cannot be read: {error}.") from None


def _lock(path: Path, names: Collection[str]) -> Iterator[Mention]:
    for package in read_toml(path).get("package", []):
        name, source = canonicalize_name(package["name"]), package.get("source", {})
        if name not in names:
            continue
        markers = " or ".join(f"({each})" for each in package.get("resolution-markers", []))
        marker = Marker(markers) if markers else None
        found = Mention(name=name, place=str(path), marker=marker, locked=True)
        if "git" in source:
            address = urlsplit(source["git"])
            repository = address._replace(query="", fragment="").geturl()
            yield replace(found, repository=repository, ref=address.fragment)
        elif source.get("type") == "git":
            yield replace(found, repository=source["url"], ref=source["resolved_reference"])
        elif source.get("type") == "directory":
            yield replace(found, folder=path.parent / source["url"])
        elif folder := source.get("editable") or source.get("directory") or source.get("virtual"):
            yield replace(found, folder=path.parent / folder)
        else:
            yield replace(found, specifier=SpecifierSet(f"=={package['version']}"))


def _pyproject(path: Path, names: Collection[str]) -> Iterator[Mention]:
    document = read_toml(path)
    project, tools = document.get("project", {}), document.get("tool", {})
    lists = [
        project.get("dependencies", []),
        *project.get("optional-dependencies", {}).values(),
        *document.get("dependency-groups", {}).values(),
        tools.get("uv", {}).get("dev-dependencies", []),
    ]
    if not all(isinstance(each, list) for each in lists):
        raise TypeError("they must be lists of strings")
    for text in (each for entries in lists for each in entries if isinstance(each, str)):
        yield from _requirement(text, str(path), path.parent, names)
    tables = [
        tools.get("uv", {}).get("sources", {}),
        tools.get("poetry", {}).get("dependencies", {}),
    ]
    for name, entry in (item for table in tables for item in table.items()):
        if canonicalize_name(name) in names:
            found = Mention(name=canonicalize_name(name), place=str(path))
            for each in entry if isinstance(entry, list) else [entry]:
                yield _from_table(found, {"version": each} if isinstance(each, str) else each, path)


def _from_table(found: Mention, table: dict[str, Any], path: Path) -> Mention:
    if "git" in table:
        return replace(found, repository=table["git"], ref=table.get("rev") or table.get("tag"))
    if "path" in table:
        return replace(found, folder=path.parent / table["path"])
    # Poetry takes a bare version as exact.
    exact = re.fullmatch(r"(?:==)?\s*(\d[\w.+]*)", table.get("version", ""))
    return replace(found, specifier=SpecifierSet(f"=={exact[1]}")) if exact else found


def _requirements(path: Path, names: Collection[str], seen: set[Path]) -> Iterator[Mention]:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    text = ""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        text += re.sub(r"(^|\s)#.*", "", line).strip()
        if text.endswith("\\"):
            text = text[:-1] + " "
            continue
        if included := re.fullmatch(r"(?:-[rc]|--requirement|--constraint)[\s=]*(.+)", text):
            if "://" not in included[1]:
                yield from _requirements(path.parent / included[1], names, seen)
        else:
            bare = re.split(r"\s--", re.sub(r"^(-e|--editable)[\s=]*", "", text))[0]
            yield from _requirement(bare, f"{path}:{number}", path.parent, names)
        text = ""


def _requirement(text: str, place: str, base: Path, names: Collection[str]) -> Iterator[Mention]:
    text = _named(text.strip(), base)
    name = canonicalize_name(re.split(r"[^\w.-]", text)[0])
    if name not in names:
        return
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"{place}: {text!r} is not a valid requirement: {cause}.") from None
    found = Mention(
        name=name, place=place, specifier=requirement.specifier, marker=requirement.marker
    )
    address = urlsplit(requirement.url or "")
    if address.scheme.startswith("git+"):
        location, _, ref = address.path.partition("@")
        repository = address._replace(path=location, fragment="").geturl().removeprefix("git+")
        yield replace(found, repository=repository, ref=unquote(ref) or None)
    elif address.path.endswith(".whl"):
        version = parse_wheel_filename(unquote(address.path.rpartition("/")[2]))[1]
        yield replace(found, specifier=SpecifierSet(f"=={version}"))
    elif address.scheme == "file":
        yield replace(found, folder=base / unquote(address.path))
    else:
        yield found


def _named(text: str, base: Path) -> str:
    """pip's nameless forms, a git URL or a folder, as `name @ url`."""
    if text.startswith("git+"):
        address = urlsplit(text.split()[0])
        last = address.path.partition("@")[0].rstrip("/").rpartition("/")[2].removesuffix(".git")
        return f"{parse_qs(address.fragment).get('egg', [last])[0]} @ {text}"
    if re.match(r"[\w.-]*/", text):
        folder = (base / text.partition("[")[0]).resolve()
        return f"{folder.name} @ {folder.as_uri()}" if folder.is_dir() else text
    return text

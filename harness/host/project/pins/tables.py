"""pyproject.toml and the files like it, and lock files."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from rlparity.host.documents import read_text, read_toml
from rlparity.host.project.pins.mention import Mention, Weight, is_named, name_pattern, place_in
from rlparity.host.project.pins.pip_files import in_requirements
from rlparity.host.project.pins.requirement import from_location, from_requirement
from rlparity.host.upstreams.spec import UpstreamSpec
from rlparity.redaction import remember

# Dotted paths to lists of requirements, and to tables by name. * is every key.
_LISTS = {
    "project.dependencies": Weight.DEPENDENCY,
    "project.optional-dependencies.*": Weight.DEPENDENCY,
    "dependency-groups.*": Weight.DEPENDENCY,
    "tool.uv.dev-dependencies": Weight.DEPENDENCY,
    "tool.uv.constraint-dependencies": Weight.DEPENDENCY,
    "tool.uv.override-dependencies": Weight.OVERRIDE,
    "tool.pdm.dev-dependencies.*": Weight.DEPENDENCY,
    "tool.hatch.envs.*.dependencies": Weight.DEPENDENCY,
    "tool.hatch.envs.*.extra-dependencies": Weight.DEPENDENCY,
}
_PIXI = [f"{a}{b}dependencies" for a in ("", "feature.*.", "target.*.") for b in ("", "pypi-")]
_TABLES = {
    "tool.uv.sources": Weight.SOURCE,
    "tool.pdm.resolution.overrides": Weight.OVERRIDE,
    **dict.fromkeys(
        [
            *(f"tool.poetry.{each}dependencies" for each in ("", "dev-", "group.*.")),
            *(f"{each}{table}" for each in ("", "tool.pixi.") for table in _PIXI),
            *("packages", "dev-packages"),  # A Pipfile's.
        ],
        Weight.DEPENDENCY,
    ),
}
_FILES = ["tool.setuptools.dynamic." + each for each in ("dependencies", "optional-dependencies.*")]


def at(document: Any, dotted: str) -> list[Any]:
    found = [document]
    for key in dotted.split("."):
        tables = [each for each in found if isinstance(each, dict)]
        found = [value for each in tables for k, value in each.items() if key in ("*", k)]
    return found


def in_manifest(spec: UpstreamSpec, path: Path) -> Iterator[Mention]:
    document = read_toml(path)
    for dotted, weight in _LISTS.items():
        for entries in at(document, dotted):
            if not isinstance(entries, list):
                raise TypeError("they must be lists of strings")
            for text in (each for each in entries if isinstance(each, str)):
                place = place_in(path, f"""["']{re.escape(text[:40].split('"')[0])}""")
                found = from_requirement(spec, text.removeprefix("-e "), place, path.parent)
                yield from (replace(each, weight=weight) for each in found)
    for dotted, weight in _TABLES.items():
        for name, entry in (item for table in at(document, dotted) for item in table.items()):
            if is_named(spec, name):
                key = name_pattern(spec)
                place = place_in(path, rf"""{key}["']?\s*(=(?!=)|\]\s*$)""", key)
                for each in entry if isinstance(entry, list) else [entry]:
                    table = {"version": each} if isinstance(each, str) else each
                    if weight is Weight.SOURCE and "index" in table:
                        continue
                    found = _from_table(spec, table, place, path.parent)
                    yield from (replace(each, weight=weight) for each in found)
    for named in (each for dotted in _FILES for each in at(document, f"{dotted}.file")):
        for file in [named] if isinstance(named, str) else named:
            yield from in_requirements(spec, path.parent / file)


def _from_table(spec: UpstreamSpec, table: Any, place: str, base: Path) -> Iterator[Mention]:
    """Nothing for another member of the workspace, whose folder is found by itself."""
    condition = table.get("marker") or table.get("markers")
    found = Mention(place=place, marker=Marker(condition) if condition else None)
    if "git" in table:
        remember(table["git"])
        ref = table.get("rev") or table.get("tag") or table.get("ref") or table.get("revision")
        yield replace(found, repository=table["git"].removeprefix("git+"), ref=ref)
    elif location := table.get("path") or table.get("url") or table.get("file"):
        for each in from_location(spec, location, place, base, spec.distribution):
            yield replace(each, marker=found.marker)
    elif not table.get("workspace"):
        # Poetry takes a bare version as exact, and has ranges of its own.
        wanted = table.get("version", "").strip()
        if exact := re.fullmatch(r"=?=?\s*(\d[\w.+]*)", wanted):
            wanted = f"=={exact[1]}"
        is_standard = re.match(r"[<>]|[=!~]=", wanted) and "|" not in wanted
        yield replace(found, specifier=SpecifierSet(wanted)) if is_standard else found


def in_lock(spec: UpstreamSpec, path: Path) -> Iterator[Mention]:
    """uv's, Poetry's, PDM's, or the standard pylock.toml."""
    document = read_toml(path)
    for package in document.get("package", []) + document.get("packages", []):
        if is_named(spec, package["name"]):
            place = place_in(path, rf"""^\s*name\s*=\s*["']{re.escape(package["name"])}["']""")
            markers = package.get("resolution-markers") or [package.get("marker")]
            condition = " or ".join(f"({each})" for each in markers if each)
            # pylock.toml has markers of its own, for extras and groups.
            is_standard = condition and not re.search("extras|dependency_groups", condition)
            marker = Marker(condition) if is_standard else None
            for each in _from_table(spec, _as_table(package), place, path.parent):
                yield replace(each, locked=True, marker=marker)


def _as_table(package: dict[str, Any]) -> dict[str, Any]:
    source = package.get("source", {})
    if "git" in source:
        address = urlsplit(source["git"])
        return {"git": address._replace(query="", fragment="").geturl(), "rev": address.fragment}
    if source.get("type") == "git":
        return {"git": source["url"], "rev": source["resolved_reference"]}
    if vcs := package.get("vcs"):
        return {"git": vcs.get("url") or vcs["path"], "rev": vcs["commit-id"]}
    if "git" in package:
        return {"git": package["git"], "rev": package["revision"]}
    folders = [source.get(key) for key in ("editable", "directory", "virtual")]
    folders += [source.get("type") == "directory" and source["url"], package.get("path")]
    if folder := next(filter(None, [*folders, *at(package, "directory.path")]), None):
        return {"path": folder}
    return {"version": package.get("version", "")}


def in_pipfile_lock(spec: UpstreamSpec, path: Path) -> Iterator[Mention]:
    for group in at(json.loads(read_text(path)), "*"):
        for name, table in group.items():
            if is_named(spec, name):
                found = _from_table(
                    spec, table, place_in(path, f'"{re.escape(name)}"'), path.parent
                )
                yield from (replace(each, locked=True) for each in found)

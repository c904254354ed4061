"""Files that hand their lines to pip: requirements files, conda's, Dockerfiles and scripts."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import yaml

from rlparity.host.documents import read_text
from rlparity.host.errors import UsageError
from rlparity.host.project.pins.mention import Mention, is_named, name_pattern, place_in
from rlparity.host.project.pins.requirement import from_location, from_requirement
from rlparity.host.upstreams.spec import UpstreamSpec


def in_requirements(
    spec: UpstreamSpec, path: Path, seen: set[Path] | None = None
) -> Iterator[Mention]:
    seen = set() if seen is None else seen
    if path.resolve() not in seen:
        seen.add(path.resolve())
        for number, line in _logical_lines(path):
            yield from _in_line(spec, line, f"{path}:{number}", path.parent, seen)


def _logical_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Without comments, and with continued lines joined; by the number of the first."""
    parts: list[str] = []
    for number, line in enumerate([*read_text(path).split("\n"), ""], 1):
        parts.append(re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip())
        if not parts[-1].endswith("\\") and not (parts[1:] and line.lstrip().startswith("#")):
            yield number + 1 - len(parts), " ".join(each.removesuffix("\\") for each in parts)
            parts = []


def _in_line(
    spec: UpstreamSpec, line: str, place: str, base: Path, seen: set[Path]
) -> Iterator[Mention]:
    if included := re.fullmatch(r"(?:-[rc]|--requirement|--constraint)[\s=]*(.+)", line):
        if "://" not in included[1]:
            if not (path := base / included[1].removeprefix("file:")).is_file():
                raise UsageError(f"{place} includes {path}, which does not exist.")
            yield from in_requirements(spec, path, seen)
        return
    bare = re.sub(r"^(-e|--editable)[\s=]*", "", line)
    text = re.split(r"\s--", bare)[0].strip()
    text = text[1:-1] if re.fullmatch(r"""(["']).*\1""", text) else text
    # pip reads a path from where it is run, which for requirements/*.txt is one folder up.
    first = re.split(r"[\[#]", text)[0]
    is_above = base.name == "requirements" and (first == "." or not (base / first).exists())
    yield from from_requirement(
        spec, text, place, base / ".." if is_above else base, editable=bare != line
    )


def in_conda_environment(spec: UpstreamSpec, path: Path) -> Iterator[Mention]:
    try:
        document = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())) from None
    for entry in (document or {}).get("dependencies") or []:
        if isinstance(entry, dict):
            for line in map(str, entry.get("pip") or []):
                yield from _in_line(spec, line, place_in(path, re.escape(line)), path.parent, set())
            continue
        name, *rest = re.split(r"(?=[\s=<>!~])", str(entry).rpartition("::")[2], maxsplit=1)
        if is_named(spec, name):
            # To conda, `=1.2` is any 1.2.x, and a second `=` starts the build.
            wanted = "".join(rest).strip()
            if plain := re.fullmatch(r"(=*)\s*(\d[\w.]*?)(\.?\*)?(?:[=\s]\S+)?", wanted):
                is_exact = not plain[3] and (plain[1] != "=" or plain[2].count(".") >= 2)
                wanted = f"=={plain[2]}" + ".*" * (not is_exact)
            place = place_in(path, re.escape(str(entry)))
            yield from from_requirement(spec, name + wanted, place, path.parent)


def in_commands(spec: UpstreamSpec, path: Path) -> Iterator[Mention]:
    """`pip install` and `git clone` in a Dockerfile or a shell script, which is never run."""
    for number, line in _logical_lines(path):
        place = f"{path}:{number}"
        for command in re.split(r"&&|\|\||;", line):
            given = re.search(r"\b(pip3?\s+install|git\s+clone)\s(.*)", command)
            if not given or not re.search(f"{name_pattern(spec)}|://", given[2]):
                continue
            for word in (each for each in _words(given[2]) if not each.startswith("-")):
                if given[1].startswith("pip"):
                    yield from from_requirement(spec, word, place, path.parent)
                elif "/" in word and any(
                    each.likely for each in from_location(spec, f"git+{word}", place, path.parent)
                ):
                    yield Mention(place=place, doubt="what its clone checks out is not read")


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()

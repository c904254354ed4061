"""What one place in a project's files says about an upstream."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rlparity.host.documents import read_text
from rlparity.host.errors import UsageError
from rlparity.host.upstreams.spec import UpstreamSpec


class Unpinned(UsageError):
    """The project depends on the upstream, but its files do not settle on one version."""


class Weight(IntEnum):
    """Within the pyproject.toml files of one project, uv heeds only the heaviest."""

    DEPENDENCY = 1
    OVERRIDE = 2
    SOURCE = 3


@dataclass(frozen=True, kw_only=True)
class Mention:
    place: str
    """FILE:LINE."""
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    repository: str | None = None
    ref: str | None = None
    folder: Path | None = None
    marker: Marker | None = None
    locked: bool = False
    weight: Weight | None = None
    doubt: str | None = None
    """Why no version can be read from it."""
    likely: bool = True
    """False if only a part of its name is the upstream's."""


def is_named(spec: UpstreamSpec, name: str) -> bool:
    return canonicalize_name(name) == canonicalize_name(spec.distribution)


def name_pattern(spec: UpstreamSpec) -> str:
    """However it is spelt, as a word of its own."""
    name = "[-_.]+".join(canonicalize_name(spec.distribution).split("-"))
    return rf"(?i:(?<![a-z0-9]){name}(?![a-z0-9]))"


def place_in(path: Path, *patterns: str) -> str:
    """The first line that has one of them, the likeliest first: TOML's parser keeps no lines."""
    lines = read_text(path).split("\n")
    for pattern in patterns:
        for number, line in enumerate(lines, 1):
            if re.search(pattern, line) and not line.lstrip().startswith("#"):
                return f"{path}:{number}"
    return str(path)

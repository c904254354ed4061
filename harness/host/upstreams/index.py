"""A distribution's releases, from the first of uv's package indexes that has it."""

import os
import re
import ssl
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name
from packaging.version import Version

from rlparity.host.errors import Unavailable
from rlparity.host.upstreams.git import as_version
from rlparity.host.upstreams.uv import index_urls, named_indexes
from rlparity.redaction import without_credentials

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage


@dataclass(frozen=True)
class Published:
    date: datetime | None
    """An index need not give it."""
    yanked: bool


def published(distribution: str) -> dict[Version, Published]:
    """Oldest first."""
    return _published(canonicalize_name(distribution), tuple(index_urls()))


@cache
def _published(project: str, indexes: tuple[str, ...]) -> dict[Version, Published]:
    files = next(filter(None, (_files(index, project) for index in indexes)), None)
    if files is None:
        searched = " or ".join(map(without_credentials, indexes))
        raise Unavailable(f"{project} is not on the package index at {searched}")
    by_version: dict[Version, list[DistributionPackage]] = {}
    for file in files:
        if version := as_version(file.version or ""):
            by_version.setdefault(version, []).append(file)
    return {
        version: Published(
            max(filter(None, (file.upload_time for file in same)), default=None),
            all(file.is_yanked for file in same),
        )
        for version, same in sorted(by_version.items())
    }


def _files(index: str, project: str) -> "list[DistributionPackage]":
    import pypi_simple  # Only a cold run needs it, and it is slow to import.

    address = without_credentials(index)
    try:
        if not index.startswith("http"):
            page = Path(unquote(urlsplit(index).path), project, "index.html")
            text = page.read_bytes() if page.is_file() else b""
            return pypi_simple.ProjectPage.from_html(project, text).packages
        with pypi_simple.PyPISimple(address, auth=_credentials(index)) as client:
            client.s.verify = ssl.get_default_verify_paths().cafile or True
            return client.get_project_page(project, timeout=60).packages
    except pypi_simple.NoSuchProjectError:
        return []
    except (OSError, ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
        raise Unavailable(f"cannot list the releases of {project} at {address}: {error}") from None


def _credentials(index: str) -> tuple[str, str] | None:
    parts = urlsplit(index)
    name = re.sub(r"\W", "_", named_indexes().get(index.rstrip("/"), "")).upper()
    user = unquote(parts.username or "") or os.environ.get(f"UV_INDEX_{name}_USERNAME", "")
    password = unquote(parts.password or "") or os.environ.get(f"UV_INDEX_{name}_PASSWORD", "")
    return (user, password) if user or password else None

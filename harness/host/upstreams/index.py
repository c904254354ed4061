"""A distribution's releases and their dates, from the package index's simple API (PEP 691)."""

import json
import os
from datetime import datetime
from functools import cache
from http.client import HTTPException
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPBasicAuthHandler, HTTPPasswordMgrWithPriorAuth, Request, build_opener

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from rlparity.host.errors import Unavailable

INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")


def configured_index() -> str | None:
    return next(filter(None, map(os.environ.get, INDEX_VARIABLES)), None)


@cache
def published(distribution: str) -> dict[Version, datetime | None]:
    """Oldest first, yanked ones left out. An index need not give dates."""
    dates: dict[Version, datetime | None] = {}
    for file in _files(canonicalize_name(distribution)):
        name, uploaded = str(file["filename"]), file.get("upload-time")
        try:
            parse = parse_wheel_filename if name.endswith(".whl") else parse_sdist_filename
            version = parse(name)[1]
        except ValueError:
            continue
        if not file.get("yanked"):
            date = datetime.fromisoformat(str(uploaded)) if uploaded else None
            dates[version] = max(filter(None, (date, dates.get(version))), default=None)
    return dict(sorted(dates.items()))


def _files(project: str) -> list[dict[str, object]]:
    index = urlsplit(configured_index() or "https://pypi.org/simple")
    address = index._replace(netloc=index.netloc.rpartition("@")[2]).geturl().rstrip("/")
    passwords = HTTPPasswordMgrWithPriorAuth()
    if index.username:
        user, password = unquote(index.username), unquote(index.password or "")
        passwords.add_password(None, address, user, password, is_authenticated=True)
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    try:
        request = Request(f"{address}/{project}/", headers=accept)
        with build_opener(HTTPBasicAuthHandler(passwords)).open(request, timeout=60) as response:
            return list(json.load(response)["files"])
    except (OSError, HTTPException, ValueError, KeyError) as error:
        raise Unavailable(f"cannot list the releases of {project} at {address}: {error}") from None

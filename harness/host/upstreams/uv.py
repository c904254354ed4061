"""Running uv with the user's package indexes, and with none of their project's other settings."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from rlparity.host.documents import read_toml
from rlparity.host.errors import Unavailable, UsageError
from rlparity.redaction import redacted, remember


def run_uv(arguments: Iterable[str], files: Mapping[str, str], variables: Mapping[str, str]) -> str:
    """In a folder that holds only `files`, so that no project's overrides or sources apply."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in files.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        done = subprocess.run(
            [find_uv_bin(), "--quiet", "--color", "never", *arguments],
            cwd=scratch,
            env={**os.environ, **variables, **_index_variables()},
            capture_output=True,
            text=True,
            errors="replace",
        )
    if done.returncode:
        raise Unavailable(" ".join(redacted(done.stderr).split())[:800])
    return done.stdout


def index_urls() -> list[str]:
    """As uv takes them from the environment and from its files, in the order of its search."""
    arguments = ["pip", "compile", "empty.in", "--emit-index-url", "--no-header"]
    lines = [line.partition(" ") for line in run_uv(arguments, {"empty.in": ""}, {}).splitlines()]
    urls = [
        url
        for flag in ("--extra-index-url", "--index-url")
        for each, _, url in lines
        if each == flag
    ]
    for url in urls:
        remember(url)
    return urls


def named_indexes() -> dict[str, str]:
    """The names under which uv's variables hold credentials, by URL."""
    variables = os.environ | _index_variables()
    given = f"{variables.get('UV_DEFAULT_INDEX', '')} {variables.get('UV_INDEX', '')}".split()
    pairs = (each.partition("=") for each in given)
    return {url.rstrip("/"): name for name, _, url in pairs if url and "/" not in name}


def _index_variables() -> dict[str, str]:
    default, others = _project_indexes(Path.cwd())
    variables = {}
    if default := (
        os.environ.get("UV_DEFAULT_INDEX")
        or os.environ.get("UV_INDEX_URL")
        or default
        or os.environ.get("PIP_INDEX_URL")
    ):
        variables["UV_DEFAULT_INDEX"] = default
    if others:
        variables["UV_INDEX"] = " ".join([*os.environ.get("UV_INDEX", "").split(), *others])
    for url in (default or "", *others):
        remember(url)
    return variables


def _project_indexes(start: Path) -> tuple[str | None, list[str]]:
    """The default index and the others, from the file that uv itself would find."""
    if os.environ.get("UV_NO_CONFIG", "0").lower() not in ("0", "false", ""):
        return None, []
    for folder in (start, *start.parents):
        own, shared = folder / "uv.toml", folder / "pyproject.toml"
        try:
            if own.is_file():
                return _indexes(read_toml(own), folder)
            if shared.is_file() and (table := read_toml(shared).get("tool", {}).get("uv")):
                # Its further indexes serve its own CUDA wheels, and would hide newer releases.
                return _indexes(table, folder)[0], []
        except (AttributeError, KeyError, TypeError):
            path = own if own.is_file() else shared
            raise UsageError(f"{path}: its package indexes cannot be read.") from None
    return None, []


def _indexes(table: dict[str, Any], folder: Path) -> tuple[str | None, list[str]]:
    def spelt(url: str, name: str | None = None) -> str:
        return f"{name}=" * bool(name) + (
            url if "://" in url else (folder / url).absolute().as_uri()
        )

    table = table | table.get("pip", {})
    listed = [each for each in table.get("index", []) if not each.get("explicit")]
    defaults = [spelt(each["url"], each.get("name")) for each in listed if each.get("default")]
    defaults += map(spelt, filter(None, [table.get("index-url")]))
    others = [spelt(each["url"], each.get("name")) for each in listed if not each.get("default")]
    return next(iter(defaults), None), [*others, *map(spelt, table.get("extra-index-url", []))]

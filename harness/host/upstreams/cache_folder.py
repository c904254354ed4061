"""The cache of overlays, source trees and clones. An entry is either whole or absent."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from rlparity.host.errors import Unavailable

KINDS = ("overlays", "trees", "repositories")


def cache_root() -> Path:
    return Path(os.environ.get("RLPARITY_CACHE") or user_cache_path("rlparity")).absolute()


def lock_of(entry: Path) -> FileLock:
    locks = cache_root() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    return FileLock(locks / f"{entry.parent.name}-{entry.name}.lock")


def cached(kind: str, name: str, build: Callable[[Path], None]) -> Path:
    """The entry's folder. If it is missing, `build` fills a draft that then takes its name."""
    entry = cache_root() / kind / name
    if entry.is_dir():
        return entry
    try:
        with lock_of(entry):
            if entry.is_dir():
                return entry
            _remove_drafts(entry)
            # Named for this process, since the installer of a killed run may still be writing.
            draft = entry.with_name(f".{name}.draft-{os.getpid()}")
            draft.mkdir(parents=True)
            try:
                build(draft)
                draft.rename(entry)
            finally:
                _remove_drafts(entry)
    except OSError as error:
        raise Unavailable(
            f"cannot write to the cache at {cache_root()}: {error.strerror}. "
            "Set RLPARITY_CACHE to another folder"
        ) from None
    return entry


def _remove_drafts(entry: Path) -> None:
    for draft in entry.parent.glob(f".{entry.name}.draft-*"):
        shutil.rmtree(draft, ignore_errors=True)


def entries() -> list[Path]:
    return [entry for kind in KINDS for entry in sorted((cache_root() / kind).glob("[!.]*"))]


def size_of(entry: Path) -> int:
    return sum(
        os.lstat(os.path.join(folder, name)).st_size
        for folder, _, names in os.walk(entry)
        for name in names
    )


def remove(entry: Path) -> None:
    with lock_of(entry):
        if entry.is_dir():
            entry.rename(entry.with_name(f".{entry.name}.draft-removed-{os.getpid()}"))
        _remove_drafts(entry)


def abandoned() -> list[Path]:
    """Entries of which a killed run left only a draft."""
    drafts = (draft for kind in KINDS for draft in (cache_root() / kind).glob(".*.draft-*"))
    return [draft.with_name(draft.name[1:].rpartition(".draft-")[0]) for draft in drafts]

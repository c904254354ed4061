"""An upstream's files at one commit, as a cached folder."""

import io
import os
from collections.abc import Iterable
from pathlib import Path

from rlparity.host.upstreams.cache_folder import cached
from rlparity.host.upstreams.declared import TOP_LEVEL_FILES
from rlparity.host.upstreams.git import Repository
from rlparity.host.upstreams.spec import UpstreamSpec

LINKS_DEEP = 4
"""Links to folders may go round in a circle."""


def export(repository: Repository, spec: UpstreamSpec, commit: str) -> Path:
    """Its packages, and the files that may declare its version."""
    wanted = [os.path.normpath(f"{path}/{name}") for path in spec.paths for name in spec.packages]
    wanted += [*(path for path in spec.paths if path != "."), *TOP_LEVEL_FILES]

    def build(draft: Path) -> None:
        _copy(repository, commit, _names(repository, commit, wanted), draft, LINKS_DEEP)

    return cached("trees", f"{spec.name}-{commit[:20]}", build)


def _names(repository: Repository, tree: str, paths: Iterable[str] = ()) -> list[str]:
    listed = repository.output("ls-tree", "-r", "-z", "--name-only", tree, "--", *paths)
    names = os.fsdecode(listed).split("\0")
    return [name for name in names if name and "\n" not in name and ".." not in Path(name).parts]


def _copy(repository: Repository, commit: str, names: list[str], draft: Path, depth: int) -> None:
    """A link becomes a copy of what it points to in the commit, and never leads out of it."""
    asked = os.fsencode("".join(f"{commit}:{name}\n" for name in names))
    answers = io.BytesIO(repository.output("cat-file", "--batch", "--follow-symlinks", given=asked))
    for name in names:
        header = answers.readline().split()
        if not header[-1].isdigit():  # A submodule, whose files are not in this repository.
            continue
        content, kind = answers.read(int(header[-1]) + 1)[:-1], header[-2]
        if kind == b"blob":
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        elif kind == b"tree" and depth:
            inside = [f"{name}/{each}" for each in _names(repository, header[0].decode())]
            _copy(repository, commit, inside, draft, depth - 1)

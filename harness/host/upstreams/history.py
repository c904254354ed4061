"""The versions between two, and the search for the first that behaves otherwise."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from rlparity.host.errors import UsageError
from rlparity.host.upstreams.git import Repository, as_version, clone
from rlparity.host.upstreams.releases import releases
from rlparity.host.upstreams.spec import UpstreamSpec

MOST_SKIPPED = 12
"""Versions that cannot be judged, after which a search settles for a range."""


def ref_of(label: str) -> str | None:
    """What names again the version that a result calls `label`. None for a checkout."""
    release, _, local = label.partition("+")
    if local.startswith("local"):
        return None
    return local[1:] if local.startswith("g") else release


@dataclass(frozen=True)
class History:
    between: list[str]
    """Releases or commits, oldest first, without the two ends."""
    repository: Repository | None = None

    def describe(self, label: str) -> str:
        commit = self.repository and _commit(self.repository, label)
        if not self.repository or not commit:
            return label
        subject = self.repository.git("log", "-1", "--format=%s", commit, "--")
        tags = self.repository.tags("--contains", commit)
        release = next((tag for number, tag in tags.items() if not number.is_prerelease), None)
        where = f"first released in {release}" if release else "in no release yet"
        return f'commit {commit[:9]} ("{subject}", {where})'


def history(spec: UpstreamSpec, old: str, new: str, source: Path | None) -> History:
    """Commits where there is a repository and neither end is a checkout; else releases."""
    repository = Repository.at(source) if source else None
    if repository is None and (spec.from_git or "+g" in old + new):
        repository = clone(spec)
    first, last = (repository and _commit(repository, label) for label in (old, new))
    if repository and first and last:
        if commits := repository.commits_between(first, last):
            return History(commits[:-1], repository)
    elif (numbers := (Version(old), Version(new)))[0] < numbers[1] or ref_of(new) is None:
        known = releases(spec, source if repository else None)
        return History([each for each in known if numbers[0] < Version(each) < numbers[1]])
    raise UsageError(f"{new} does not come after {old}. Give the older version first.")


def _commit(repository: Repository, label: str) -> str | None:
    if (ref := ref_of(label)) is None:
        return None
    number = None if "+" in label else as_version(ref)
    return repository.commit(repository.tags().get(number, ref) if number else ref)


def boundary(low: int, high: int, is_past: Callable[[int], bool | None]) -> tuple[int, int]:
    """The last index that is not past and the first that is, given that `low` and `high` are so.

    They are neighbours, unless `is_past` gave None for what lies between.
    """
    skipped: set[int] = set()
    while len(skipped) < MOST_SKIPPED:
        # Versions that cannot be judged come in stretches, so go far from those known.
        known = [low, high, *skipped]
        untried = (index for index in range(low + 1, high) if index not in skipped)
        middle = max(untried, key=lambda i: min(abs(i - each) for each in known), default=None)
        if middle is None:
            break
        past = is_past(middle)
        if past is None:
            skipped.add(middle)
        elif past:
            high = middle
        else:
            low = middle
    return low, high

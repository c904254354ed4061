"""Which targets a run takes."""

from dataclasses import dataclass, field

from rlparity.host.errors import UsageError
from rlparity.host.upstreams.environments import Environment
from rlparity.model.requests import FileSource, Listing
from rlparity.model.targets import TargetInfo

MAX_SHARDS = 1000


def parse_shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    index, _, count = text.partition("/")
    if index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count) <= MAX_SHARDS:
        return int(index), int(count)
    raise UsageError(f"--shard takes I/N with 1 <= I <= N <= {MAX_SHARDS}, not {text!r}.")


@dataclass
class Selection:
    """Applies -k, --no-steps and --shard to each listing, and remembers what it saw."""

    keyword: str | None = None
    shard: tuple[int, int] | None = None
    steps: bool = True
    matched: int = 0
    seen: list[str] = field(default_factory=list)
    _files: dict[str, str] = field(default_factory=dict)

    def __call__(self, environment: Environment, listing: Listing) -> list[TargetInfo]:
        if isinstance(environment.source, FileSource):
            self._refuse_duplicates(environment.source.path, listing)
        self.seen += [target.id for target in listing.targets]
        keyword = (self.keyword or "").lower()
        matching = [target for target in listing.targets if keyword in target.id.lower()]
        matching = [target for target in matching if self.steps or not target.is_step]
        self.matched += len(matching)
        index, count = self.shard or (1, 1)
        return matching[index - 1 :: count]

    def _refuse_duplicates(self, path: str, listing: Listing) -> None:
        for target in listing.targets:
            if (other := self._files.setdefault(target.id, path)) != path:
                first, second = sorted([other, path])
                raise UsageError(f"{first} and {second} both have a target {target.id}.")

    def nothing_selected(self) -> UsageError:
        if not self.seen:
            return UsageError("There are no targets to check.")
        given = [f"-k {self.keyword!r}"] * bool(self.keyword) + ["--no-steps"] * (not self.steps)
        return UsageError(
            f"{' with '.join(given)} selects none of the {len(self.seen)} targets. "
            "`rlparity list` shows their ids."
        )

"""What the host asks of a worker, and the answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from rlparity.model.findings import Finding, StoredCause
from rlparity.model.recipe import Recipe
from rlparity.model.run import Result
from rlparity.model.targets import Coverage, TargetInfo, Upstream
from rlparity.model.witness import Settings, StoredCase, Witness

Answer = TypeVar("Answer")
Entry = TypeVar("Entry")


class Request(Generic[Answer]):
    handler: ClassVar[str]
    """ "module:function". The worker calls it with the loaded suite and this request."""


@dataclass(frozen=True, kw_only=True)
class Release:
    """An upstream at one version, as an adapter sees it."""

    name: str
    version: str
    number: tuple[int, ...]
    """The release segment of the version, or of the nearest tag before a commit."""
    plugins: tuple[str, ...] = ()
    """Names of the user's modules that the worker has imported beside the upstream."""

    def at_least(self, *number: int) -> bool:
        return (*self.number, 0, 0) >= number

    def pick(self, table: Mapping[tuple[int, ...], Entry]) -> Entry:
        """The entry of the latest version that this release has reached, or else the first."""
        return table[max((key for key in table if self.at_least(*key)), default=min(table))]


@dataclass(frozen=True, kw_only=True)
class UpstreamSource:
    release: Release
    adapter: str
    """The module whose `catalogue(release)` lists the targets."""
    packages: list[str]
    """The upstream's top-level import names: an exception inside them is the upstream's."""
    newer_than_known: bool = False
    plugins: list[str] = field(default_factory=list)
    """The user's modules or files that register losses, imported before the catalogue is read."""


@dataclass(frozen=True, kw_only=True)
class FileSource:
    path: str
    function: str | None = None
    """Only this function of the file, whether or not it is marked as a target."""


Source = UpstreamSource | FileSource


@dataclass(frozen=True, kw_only=True)
class Listing:
    targets: list[TargetInfo]
    coverage: list[Coverage]
    torch_version: str


@dataclass(frozen=True)
class ListTargets(Request[Listing]):
    handler = "rlparity.worker.listing:list_targets"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What to run on one target, besides the fixed recipes."""

    seed: int
    recipes: list[Recipe]
    """Drawn once, on the host, so that every worker has the same."""
    stored: list[StoredCase] = field(default_factory=list)
    """Earlier witnesses. They run first."""
    known_causes: dict[str, list[list[StoredCause]]] = field(default_factory=dict)
    """Accepted diagnoses by output, tried before any other."""
    profile: Settings | None = None
    """The user's own settings. Names that the target does not have are ignored."""
    batches: list[str] = field(default_factory=list)
    """Paths of the user's saved batches."""
    seconds: float | None = None
    """No further drawn recipe starts after this long."""
    device: str = "cpu"
    dtype: str | None = None
    illustrate: bool = True
    """Whether findings get scripts and plots."""


@dataclass(frozen=True, kw_only=True)
class Checked:
    info: TargetInfo
    results: list[Result]
    findings: list[Finding]
    cases: int = 0
    calls: int = 0
    seconds: float = 0.0
    seconds_in_target: float = 0.0
    not_run_on: dict[str, str] = field(default_factory=dict)
    """Why it did not run on a saved batch, by the batch's name."""
    unavailable: list[Upstream] = field(default_factory=list)
    """Those that the target claims to equal, and that could not be had."""


@dataclass(frozen=True, kw_only=True)
class CheckTarget(Request[Checked]):
    handler = "rlparity.worker.claims:check_target"

    target: str
    plan: Plan


@dataclass(frozen=True, kw_only=True)
class AskUpstream(Request[bytes]):
    """From a user's target to the upstream that it claims to equal. The host passes it on."""

    handler = "rlparity.worker.counterpart:answer"

    upstream: str
    """NAME or NAME==VERSION."""
    payload: bytes


UpstreamReply = bytes | Upstream | str
"""The answer, or the upstream if it is unavailable, or what else went wrong."""


@dataclass(frozen=True, kw_only=True)
class Replayed:
    fails: bool
    judged: bool = True
    """False if the check gave no verdict on this version: that is no pass."""
    same_outputs: bool
    """Whether every exhibit gave the stored numbers, or raised the same kind of exception."""
    summary: str
    witness: Witness | None
    """As it is now; None if the check holds."""


@dataclass(frozen=True, kw_only=True)
class ReplayWitness(Request[Replayed]):
    """Of the witness's exhibits only `observed` and `raised` are read."""

    handler = "rlparity.worker.replay:replay_witness"

    target: str
    output: str
    witness: Witness
    allowed: list[StoredCause] = field(default_factory=list)
    """The causes of the findings that this one allows for."""
    device: str = "cpu"

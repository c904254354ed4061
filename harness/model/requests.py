"""What the host asks of a worker, and the answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, Literal, TypeVar

from rlparity.model.findings import Change, Finding, Impact, StoredCause
from rlparity.model.recipe import Recipe
from rlparity.model.record import Record
from rlparity.model.run import Comparison, Result
from rlparity.model.targets import Coverage, TargetInfo, Upstream
from rlparity.model.training_run import Launch, Reached, Reading
from rlparity.model.witness import Settings, Spread, StoredCase, Witness

Answer = TypeVar("Answer")
Entry = TypeVar("Entry")
SCRATCH_VARIABLE = "RLPARITY_SCRATCH"
"""A folder for a worker's files, which the host removes however the worker ends."""
TIMEOUT_VARIABLE = "RLPARITY_WORKER_TIMEOUT"
WITHOUT_TF32 = {"NVIDIA_TF32_OVERRIDE": "0", "TRITON_F32_DEFAULT": "ieee"}
"""On a device, unless the user has set them. TF32 rounds by more than float32's tolerance."""


class Request(Record, Generic[Answer]):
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


class UpstreamSource(Record):
    release: Release
    adapter: str
    """The module whose `catalogue(release)` lists the targets."""
    packages: list[str]
    """The upstream's top-level import names: an exception inside them is the upstream's."""
    newer_than_known: bool = False
    plugins: list[str] = field(default_factory=list)
    """The user's modules or files that register losses, imported before the catalogue is read."""


class FileSource(Record):
    path: str
    function: str | None = None
    """Only this function of the file, whether or not it is marked as a target."""


Source = UpstreamSource | FileSource


class Listing(Record):
    targets: list[TargetInfo]
    coverage: list[Coverage]
    settings: list[Coverage] = field(default_factory=list)
    torch_version: str


class ListTargets(Request[Listing]):
    handler = "rlparity.worker.targets.listing:list_targets"


class EarlierFault(Record):
    """The witness of an accepted finding, and its diagnosis if it has one."""

    case: StoredCase
    output: str | None = None
    causes: list[StoredCause] = field(default_factory=list)


class Plan(Record):
    """What to run on one target, besides the fixed recipes."""

    seed: int
    recipes: list[Recipe]
    """Drawn once, on the host, so that every worker has the same."""
    earlier: list[EarlierFault] = field(default_factory=list)
    """Their cases run first, and their causes are tried before any other."""
    profile: Settings | None = None
    """The user's own settings. Names that the target does not have are ignored."""
    more_profiles: list[Settings] = field(default_factory=list)
    """Those of their other runs that reach the target."""
    run: Reached | None = None
    """Only its settings are tried, on cases of its shape."""
    batches: list[str] = field(default_factory=list)
    """Paths of the user's saved batches."""
    seconds: float | None = None
    """No further drawn recipe starts after this long."""
    device: str = "cpu"
    dtype: str | None = None
    illustrate: bool = True
    """Whether findings get a line, a size, a cure, a script and plots."""
    locate: bool = False
    """Without that: whether the wrong ones still get the first three."""

    def with_profiles(self, settings: list[Settings]) -> "Plan":
        return replace(self, profile=next(iter(settings), None), more_profiles=settings[1:])

    def only_for(self, run: Reached) -> "Plan":
        return replace(self, profile=run.settings, run=run)

    @property
    def run_first(self) -> list[EarlierFault]:
        """None under one run, since a witness has settings of its own."""
        return [] if self.run else self.earlier

    def known_causes(self, output: str) -> list[list[StoredCause]]:
        return [each.causes for each in self.earlier if each.causes and each.output == output]


class Checked(Record):
    info: TargetInfo
    results: list[Result]
    findings: list[Finding]
    cases: int = 0
    calls: int = 0
    seconds: float = 0.0
    seconds_in_target: float = 0.0
    seconds_on_cures: float = 0.0
    """With the lines and the sizes."""
    not_run_on: dict[str, str] = field(default_factory=dict)
    """Why it did not run on a saved batch, by the batch's name."""
    unavailable: list[Upstream] = field(default_factory=list)
    """Those that the target claims to equal, and that could not be had."""
    lacks_packages: bool = False
    """Of a step: it did not run, because something that only its trainer needs does not import."""
    refused: str | None = None
    """Why the framework rejects the user's settings."""
    idle: list[str] = field(default_factory=list)
    """Of the settings that a run gives, those that have no effect."""


CONFIG = "a run's config"
"""In a target's place, so that a framework reads it in a process that then ends."""


class ReadRun(Request[Reading]):
    handler = "rlparity.worker.handlers.read_run:read_run"
    target: ClassVar[str] = CONFIG

    launch: Launch


class Spelled(Record):
    settings: Settings
    """By the framework's keys."""
    words: str | None
    """Arguments with which it was seen to read the run so, if there are any."""


class SpellOverrides(Request[Spelled]):
    handler = "rlparity.worker.handlers.read_run:spell_overrides"
    target: ClassVar[str] = CONFIG

    launch: Launch
    of: str
    """The target whose settings these are."""
    settings: Settings
    keys: dict[str, str] = field(default_factory=dict)


class CheckTarget(Request[Checked]):
    handler = "rlparity.worker.handlers.check:check_target"

    target: str
    plan: Plan


class AskWorker(Request[bytes]):
    """From one worker to another, in the middle of a request. The host passes it on unread."""

    handler = "rlparity.worker.handlers.ask:answer"

    upstream: str | None
    """NAME or NAME==VERSION; None for the partner that the host gave the request."""
    target: str
    payload: bytes


WorkerReply = bytes | Upstream | str
"""The answer, or the upstream if it is unavailable, or what else went wrong."""


@dataclass(frozen=True)
class Replayed:
    state: str | None
    """Equal on two versions that behave alike: "holds" or "fails" for a finding, and "old", "new"
    or "neither" for a change. None if this version cannot be judged: that is no pass."""
    summary: str
    same_outputs: bool = False
    """Of a finding: every exhibit gave the stored numbers, or raised the same kind of exception."""
    departs_on: str | None = None
    """A case of the spread that fails, and gives other numbers than it did."""
    cases_lost: int = 0
    """Those of the spread that can no longer be built."""


class ReplayWitness(Request[Replayed]):
    """Of the witness's exhibits only `observed` and `raised` are read."""

    handler = "rlparity.worker.handlers.replay:replay_witness"

    target: str
    output: str
    witness: Witness
    allowed: list[StoredCause] = field(default_factory=list)
    """The causes of the findings that this one allows for."""
    device: str = "cpu"
    spread: Spread | None = None


class ReplayChange(ReplayWitness):
    handler = "rlparity.worker.handlers.replay:replay_change"


class Compared(Record):
    comparison: Comparison
    changes: list[Change] = field(default_factory=list)
    error: str | None = None


class CompareTarget(Request[Compared]):
    """For the new version's worker, with the old version's as its partner."""

    handler = "rlparity.worker.handlers.upgrade:compare_target"

    target: str
    plan: Plan


class Identity(Record):
    output: str
    reference: str | None
    """The repr of the reference that fits, or None."""
    cases: int = 0
    """The fresh cases on which it was confirmed."""
    remarks: list[str] = field(default_factory=list)
    error: str | None = None
    """Why no search could be made."""


class IdentifyTarget(Request[list[Identity]]):
    handler = "rlparity.worker.handlers.identify:identify_target"

    target: str
    settings: Settings = field(default_factory=dict)
    seed: int = 0


class Match(Record):
    target: str
    output: str
    settings: Settings
    """Those that differ from the upstream's defaults."""
    confirmed_on: int
    """The number of fresh cases on which both agree; 0 if this is only the nearest."""
    compared: Literal["gradients", "values"]
    differences: list[str]
    """What these settings do not remove."""
    impact: Impact | None = None


class Matched(Record):
    match: Match | None
    """None if no target takes the same inputs and gives the same kind of output."""
    not_tried: list[str] = field(default_factory=list)


class MatchTarget(Request[Matched]):
    """For the worker of the upstream that is searched, with that of `target` as its partner."""

    handler = "rlparity.worker.handlers.match:match_target"

    target: str
    output: str
    settings: Settings
    candidates: list[str]
    seed: int = 0

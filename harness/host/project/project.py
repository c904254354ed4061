"""The user's project: its configuration, pins, profiles and acceptances."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from rlparity.host.acceptance.accepted_file import Accepted, AcceptedFinding, read_accepted
from rlparity.host.errors import UsageError
from rlparity.host.project.config import Config, find_config, read_config
from rlparity.host.project.pins.mention import Unpinned
from rlparity.host.project.pins.search import listed_mentions, searched_mentions
from rlparity.host.project.pins.settling import Pin, settle
from rlparity.host.project.profiles import Profile, Understood, read_profile
from rlparity.host.upstreams.declared import version_of_folder
from rlparity.host.upstreams.environments import Environment, is_checkout
from rlparity.host.upstreams.interpreters import Interpreter
from rlparity.host.upstreams.spec import UpstreamSpec, all_upstreams, find_upstream
from rlparity.host.upstreams.subjects import NamedUpstream, UpstreamOrFile, parse_subject, prepare
from rlparity.host.workers.process import Worker
from rlparity.model.requests import UpstreamSource
from rlparity.model.targets import TargetInfo, Upstream
from rlparity.model.witness import Settings
from rlparity.redaction import without_credentials

Value = TypeVar("Value")


@dataclass
class Project:
    root: Path
    config: Config
    config_path: Path | None = None
    given_sources: dict[str, Path] = field(default_factory=dict)
    """Those that an option named. They are among `sources` too."""
    understood: dict[tuple[str | None, str], list[Understood]] = field(default_factory=dict)
    """The runs of the profiles, by the upstream and the version that has read them."""

    @property
    def accepted_path(self) -> Path:
        return self.root / self.config.accepted

    @cached_property
    def accepted(self) -> Accepted:
        return read_accepted(self.accepted_path)

    @cached_property
    def sources(self) -> dict[str, Path]:
        folders = self._by_upstream("sources", self.config.sources)
        return {name: self.root / Path(folder).expanduser() for name, folder in folders.items()}

    @cached_property
    def optional(self) -> set[str]:
        return set(self._by_upstream("optional", dict.fromkeys(self.config.optional)))

    @cached_property
    def plugins(self) -> dict[str, list[str]]:
        return {
            name: [str(self.root / each) if each.endswith(".py") else each for each in listed]
            for name, listed in self._by_upstream("plugins", self.config.plugins).items()
        }

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        return {
            name: read_profile(
                find_upstream(name), table, self.root, f"{self.config_path}: profile.{name}"
            )
            for name, table in self._by_upstream("profile", self.config.profile).items()
        }

    def pin(self, spec: UpstreamSpec) -> Pin | None:
        if (listed := self.config.pins) is None:
            return settle(spec, searched_mentions(spec, self.root))
        return settle(spec, listed_mentions(spec, (self.root / each for each in listed)))

    def pinned(self, spec: UpstreamSpec) -> NamedUpstream | None:
        if (pin := self.pin(spec)) is None:
            return None
        if pin.is_folder and version_of_folder(spec, Path(pin.version)) is None:
            raise Unpinned(
                f"{pin.place} takes {spec.distribution} from {pin.version}, which has no tag and "
                "declares no version. Write the release that it came from into version.txt there."
            )
        return NamedUpstream(spec, pin.version, pin.fork, f"as pinned in {pin.place}")

    def with_fork(self, wanted: NamedUpstream) -> NamedUpstream:
        """A ref that the project pins is one of its fork, with the credentials that it has."""
        with suppress(UsageError):
            pin = self.pin(wanted.spec) if wanted.version else None
            if pin and pin.fork:
                is_its_own = wanted.fork is None and wanted.version == pin.version
                if is_its_own or wanted.fork == without_credentials(pin.fork):
                    return replace(wanted, fork=pin.fork)
        return wanted

    def named(self) -> list[UpstreamOrFile]:
        """What `check` takes when it is given no argument."""
        if self.config.check is None:
            return [NamedUpstream(spec) for spec in all_upstreams()]
        try:
            found = [parse_subject(text) for text in self.config.check]
        except UsageError as error:
            raise UsageError(f"{self.config_path}: check: {error}") from None
        return [self.root / each if isinstance(each, Path) else each for each in found]

    def subjects(self, given: Sequence[str] | None, *, pinned: bool = True) -> list[UpstreamOrFile]:
        """With `pinned`, an upstream that is named without a version gets the project's pin."""
        found = [parse_subject(text) for text in given] if given else self.named()
        if not pinned:
            return found
        take = self.with_its_pin if given or self.config_path else self._built_in
        return [take(each) if isinstance(each, NamedUpstream) else each for each in found]

    def with_its_pin(self, wanted: NamedUpstream) -> NamedUpstream:
        source = self.sources.get(wanted.spec.name)
        if wanted.version or (source and is_checkout(source)):
            return self.with_fork(wanted)
        files = "the files under `pins`" if self.config.pins is not None else "this project's files"
        unnamed = replace(wanted, origin=f"the built-in pin: {files} do not mention it")
        return self.pinned(wanted.spec) or unnamed

    def _built_in(self, wanted: NamedUpstream) -> NamedUpstream:
        """With no argument and no config, the project is not asked. If it differs, that is said."""
        with suppress(UsageError):
            if self.pin(wanted.spec) is None:
                return wanted
        hint = f"`rlparity check {wanted.spec.name}` takes this project's"
        return replace(wanted, origin=f"the built-in pin; {hint}")

    def add_sources(self, sources: Mapping[str, Path]) -> None:
        self.given_sources.update(sources)
        self.sources.update(sources)

    def add_optional(self, names: Sequence[str]) -> None:
        self.optional.update(find_upstream(name).name for name in names)

    def add_plugins(self, plugins: Mapping[str, list[str]]) -> None:
        for name, modules in plugins.items():
            self.plugins.setdefault(name, []).extend(modules)

    def environments(
        self,
        subjects: Sequence[UpstreamOrFile],
        installed: bool = False,
        interpreter: Interpreter | None = None,
    ) -> tuple[list[Environment], list[Upstream]]:
        """As `prepare`, with the project's sources and plugins."""
        # Beside an installed upstream the config's source is passed over, and an option's refused.
        sources = self.given_sources if installed else self.sources
        found, missing = prepare(
            subjects, sources, use_installed=installed, interpreter=interpreter
        )
        return [self.with_plugins(each) for each in found], missing

    def locate(self, subject: str, installed: bool = False) -> Environment | Upstream:
        """Where NAME[==VERSION] or FILE.py runs, as `check` would take it; or why it cannot."""
        subjects = self.subjects([subject], pinned=not installed)
        found, missing = self.environments(subjects, installed)
        return missing[0] if missing else found[0]

    def with_plugins(self, environment: Environment) -> Environment:
        source = environment.source
        if not isinstance(source, UpstreamSource):
            return replace(environment, find_upstream=self.locate)
        plugins = [*source.plugins, *self.plugins.get(source.release.name, [])]
        return replace(environment, source=replace(source, plugins=plugins))

    def read_profile(self, worker: Worker, targets: Sequence[TargetInfo]) -> None:
        """Given all the targets of the worker's upstream."""
        if targets and (profile := self.profiles.get(targets[0].upstream or "")):
            key = targets[0].upstream, targets[0].version
            self.understood[key] = profile.read_by(worker, targets)

    def runs_of(self, target: TargetInfo) -> list[Understood]:
        return self.understood.get((target.upstream, target.version), [])

    def profiles_for(self, target: TargetInfo) -> list[Settings]:
        """Its settings in each run that reaches it."""
        found = [each.settings for run in self.runs_of(target) for each in run.of(target.id)]
        return [each for index, each in enumerate(found) if each not in found[:index]]

    def reaches(self, target: TargetInfo) -> bool | None:
        return bool(self.profiles_for(target)) if target.upstream in self.profiles else None

    def accepted_for(self, target_id: str) -> list[AcceptedFinding]:
        return [each for each in self.accepted.finding if each.target == target_id]

    def _by_upstream(self, key: str, table: Mapping[str, Value]) -> dict[str, Value]:
        try:
            return {find_upstream(name).name: value for name, value in table.items()}
        except UsageError as error:
            raise UsageError(f"{self.config_path}: {key}: {error}") from None


def load_project(config_path: Path | None = None, start: Path | None = None) -> Project:
    """Every file is read now, so that a broken one is reported before any work is done."""
    if config_path is None and (found := find_config((start or Path.cwd()).absolute())):
        config_path = Path(os.path.relpath(found))
    if config_path is None:
        project = Project(start or Path(), Config())
    else:
        project = Project(config_path.parent, read_config(config_path), config_path)
    _ = project.accepted, project.sources, project.optional, project.plugins, project.profiles
    return project

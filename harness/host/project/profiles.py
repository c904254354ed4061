"""Profiles: the targets and settings of one upstream that a team trains with."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from rlparity.host.documents import read_text
from rlparity.host.errors import UsageError, suggestion
from rlparity.host.launch.finding import trainings_of_command, trainings_of_file
from rlparity.host.launch.recognising import Training
from rlparity.host.project.config import ProfileTable
from rlparity.host.upstreams.spec import UpstreamSpec
from rlparity.host.workers.process import Worker
from rlparity.model.requests import ReadRun
from rlparity.model.targets import TargetInfo
from rlparity.model.training_run import Launch, Reached, Reading, TrainingRun
from rlparity.model.witness import Settings


@dataclass(frozen=True)
class Understood:
    """One run of a profile, as one version of its framework reads it."""

    launch: Launch | None
    """None for the targets that a profile names itself."""
    reading: Reading

    def of(self, target_id: str) -> list[Reached]:
        return [each for each in self.reading.reached if each.target == target_id]


@dataclass(frozen=True)
class Profile:
    place: str
    launches: Sequence[Launch] = ()
    patterns: Sequence[str] = ()
    settings: Settings = field(default_factory=dict)

    def read_by(self, worker: Worker, targets: Sequence[TargetInfo]) -> list[Understood]:
        """Given all the targets of the worker's upstream."""
        found = [Understood(each, worker.ask(ReadRun(launch=each))) for each in self.launches]
        if self.patterns:
            found.append(Understood(None, self._named(targets, found)))
        by_id = {target.id: target for target in targets}
        self._require_settings([by_id[r.target] for each in found for r in each.reading.reached])
        return [self._with_own_settings(each, by_id) for each in found]

    def _named(self, targets: Sequence[TargetInfo], read: list[Understood]) -> Reading:
        """A misspelt target or setting would otherwise make every finding look like noise."""
        ids = [target.id for target in targets]
        for pattern in self.patterns:
            if not any(fnmatchcase(each, pattern) for each in ids):
                raise UsageError(
                    f"{self.place}: no target is {pattern!r}. {suggestion(pattern, ids)}"
                )
        named = [each for each in ids if any(fnmatchcase(each, p) for p in self.patterns)]
        named = [each for each in named if not any(run.of(each) for run in read)]
        run = TrainingRun(
            upstream=targets[0].upstream or "",
            version=targets[0].version,
            settings=self.settings,
            targets=named,
            not_checked=[],
            origin=f"{self.place}.targets",
        )
        return Reading(run=run, reached=[Reached(target=each, settings={}) for each in named])

    def _require_settings(self, reached: Sequence[TargetInfo]) -> None:
        known = {name for target in reached for name in target.defaults}
        unknown = [name for name in self.settings if name not in known]
        if unknown and not any(target.broken for target in reached):
            raise UsageError(
                f"{self.place}.settings: none of the profile's targets has the setting "
                f"{unknown[0]!r}. {suggestion(unknown[0], known)}"
            )

    def _with_own_settings(self, run: Understood, by_id: dict[str, TargetInfo]) -> Understood:
        reached, by_key = [], dict(run.reading.run.settings)
        for each in run.reading.reached:
            own = {k: v for k, v in self.settings.items() if k in by_id[each.target].defaults}
            reached.append(replace(each, settings=each.settings | own))
            by_key |= {each.keys.get(name, name): value for name, value in own.items()}
        summary = replace(run.reading.run, settings=by_key)
        return replace(run, reading=replace(run.reading, run=summary, reached=reached))


def _trainings(run: str, spec: UpstreamSpec, root: Path, place: str) -> list[Training]:
    """Of a file, of a file with arguments, or of a command."""
    try:
        first, *rest = [run] if os.path.isfile(root / run) else shlex.split(run)
    except ValueError as error:
        raise UsageError(f"{place}.runs: {run!r} is no file and no command: {error}.") from None
    if not rest or os.path.isfile(root / first):
        return trainings_of_file(root / first, rest, spec, root)
    return trainings_of_command([first, *rest], spec, root)


def read_profile(spec: UpstreamSpec, table: ProfileTable, root: Path, place: str) -> Profile:
    launches = [each.launch for run in table.runs for each in _trainings(run, spec, root, place)]
    if table.config is not None or table.overrides:
        for each in table.overrides:
            key, equals, _ = each.strip().partition("=")
            if len(key.split()) != 1 or not (equals or key.startswith("~")):
                raise UsageError(f"{place}: the override {each!r} is not of the form key=value.")
        config = None if table.config is None else root / table.config
        if config is not None:
            read_text(config)
        launch = Launch(
            origin=str(config or place),
            config=str(config.absolute()) if config else None,
            overrides=[each.strip() for each in table.overrides],
            partial=True,
            folder=str(root.absolute()),
            roots=[str(root.absolute())],
        )
        launches.insert(0, launch)
    patterns = [pattern.lower() for pattern in table.targets] or ["*"] * (not launches)
    return Profile(place, launches, patterns, table.settings)

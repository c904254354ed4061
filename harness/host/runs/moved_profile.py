"""A profile as both versions of an upgrade read it, and what the new one no longer takes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from rlparity.host.errors import UsageError
from rlparity.host.project.profiles import Understood
from rlparity.host.project.project import Project
from rlparity.host.runs.own_runs import Uses, distinct
from rlparity.host.workers.process import Worker
from rlparity.model.findings import Change, stable_id
from rlparity.model.requests import Listing, ReadRun
from rlparity.model.targets import TargetInfo
from rlparity.model.training_run import Launch, Reached, Reading


@dataclass
class _Side:
    name: str = ""
    runs: list[Understood] = field(default_factory=list)
    refusal: UsageError | None = None
    defaults: Reading | None = None
    """Read in the place of a run that it refuses, for the keys that it knows."""


class MovedProfile:
    def __init__(self, project: Project, needs_the_old: bool) -> None:
        """Without `needs_the_old`, the profile may already be written for the new version."""
        self.project, self.needs_the_old = project, needs_the_old
        self.old, self.new = _Side(), _Side()

    def read_old(self, worker: Worker, listing: Listing) -> None:
        self.old = self._read(worker, listing)

    def read_new(self, worker: Worker, listing: Listing) -> None:
        self.new = self._read(worker, listing)
        if self.new.refusal and self.project.profiles[worker.environment.release.name].launches:
            launch = Launch(origin="its defaults", partial=True)
            self.new.defaults = worker.ask(ReadRun(launch=launch))

    def _read(self, worker: Worker, listing: Listing) -> _Side:
        side = _Side(worker.environment.label)
        try:
            if profile := self.project.profiles.get(worker.environment.release.name):
                side.runs = profile.read_by(worker, listing.targets)
        except UsageError as error:
            side.refusal = error
        return side

    def require_one_side(self) -> None:
        if self.old.refusal and (self.new.refusal or self.needs_the_old):
            raise self.old.refusal

    @property
    def runs(self) -> list[Understood]:
        return self.old.runs or self.new.runs

    def reaches(self, target: TargetInfo) -> bool | None:
        if target.upstream not in self.project.profiles:
            return None
        return any(run.of(target.id) for run in self.runs)

    def uses(self, before: TargetInfo, now: TargetInfo) -> list[Uses]:
        """A setting that the run leaves to each version's default is left so here too."""

        def as_given(run: Understood, reached: Reached) -> Reached:
            kept = {
                name: value
                for name, value in reached.settings.items()
                if run.launch is None
                or reached.keys.get(name) in run.reading.given
                or value != (before if self.old.runs else now).defaults.get(name)
            }
            return replace(reached, settings=kept, keys={})

        groups = distinct(self.runs, now)
        return [[(run, as_given(run, each)) for run, each in group] for group in groups]

    def spellable(self, uses: Uses) -> Uses:
        """The new version cannot read a run that it refuses again with an override."""
        return [] if self.new.refusal else uses

    def changes(self) -> Iterator[Change]:
        if not self.old.runs:
            return
        for index, old in enumerate(self.runs):
            new = self.new.runs[index].reading if self.new.runs else self.new.defaults
            for key, heir in lost_keys(old.reading, new).items() if new else ():
                hint = f" Its place seems to be taken by {heir}." if heir else ""
                yield self._change(old, key, f"{self.new.name} has no key {key}.{hint}")
        if self.new.refusal and self.new.defaults:
            yield self._change(self.runs[0], "config", f"It refuses the run: {self.new.refusal}")

    def _change(self, run: Understood, key: str, summary: str) -> Change:
        target = next(iter(run.reading.run.targets), run.reading.run.upstream)
        return Change(
            id=stable_id(target, key, "removed", [], []),
            target=target,
            kind="removed",
            summary=summary,
            in_profile=True,
        )


def lost_keys(before: Reading, after: Reading) -> dict[str, str | None]:
    """The keys that the user set and that `after` no longer has, each with its likely heir."""
    moved = {
        key: new.keys.get(name)
        for old in before.reached
        for new in after.reached
        for name, key in old.keys.items()
        if old.target == new.target and name in new.keys
    }
    known = set(after.known)
    added = sorted(known - set(before.known))
    sections = {
        key.rsplit(".", depth)[0] for key in known for depth in range(1, key.count(".") + 1)
    }
    return {
        key: moved.get(key) or _heir(key, added)
        for key in before.given
        if key not in known and key not in sections
    }


def _heir(key: str, added: list[str]) -> str | None:
    alike = [each for each in added if each.rpartition(".")[2] == key.rpartition(".")[2]]
    return next(iter(get_close_matches(key, alike or added, 1, 0 if alike else 0.85)), None)

"""What `preflight` adds to a check or an upgrade: the runs, and what to change in them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rlparity.host.project.profiles import Understood
from rlparity.host.workers.process import Worker
from rlparity.model.checks import CHECKS
from rlparity.model.requests import Checked, SpellOverrides
from rlparity.model.run import Run
from rlparity.model.targets import TargetInfo
from rlparity.model.training_run import Reached, TrainingRun
from rlparity.model.witness import Settings
from rlparity.report.wording import settings_text

Uses = list[tuple[Understood, Reached]]
_WORST_FIRST = ("error", "fail", "pass", "not_reached", "not_applicable")


@dataclass
class OwnRuns:
    """Gathers what each target's worker has to say of each run."""

    _overrides: defaultdict[int, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    _idle: dict[int, Sequence[str]] = field(default_factory=dict)

    def note(
        self, worker: Worker, uses: Uses, cures: Mapping[str, Settings], idle: Sequence[str] = ()
    ) -> None:
        """`cures` are by the id of a finding or a change."""
        for run, reached in uses:
            self._idle[id(reached)] = idle
            texts: dict[str, str] = {}
            for item, settings in cures.items():
                if repr(settings) not in texts:
                    texts[repr(settings)] = _spelled(worker, run, reached, settings)
                self._overrides[id(run)][item] = texts[repr(settings)]

    def summary(self, run: Understood, steps: set[str], version_origin: str) -> TrainingRun:
        own = run.reading.run
        return replace(
            own,
            version_origin=version_origin,
            no_effect=[*own.no_effect, *self._idle_keys(run.reading.reached, steps)],
            overrides=self._overrides[id(run)],
        )

    def _idle_keys(self, reached: Sequence[Reached], steps: set[str]) -> Iterator[str]:
        """A step knows which terms are switched on, so its word counts before a function's."""
        users = defaultdict(list)
        for each in reached:
            for name, key in each.keys.items():
                users[key].append((each.target in steps, name in self._idle.get(id(each), ())))
        for key, verdicts in users.items():
            of_steps = [is_idle for is_step, is_idle in verdicts if is_step]
            if all(of_steps or (is_idle for _, is_idle in verdicts)):
                yield key


def _spelled(worker: Worker, run: Understood, reached: Reached, settings: Settings) -> str:
    if run.launch is None:
        return settings_text(settings)
    keys = {name: key for name, key in reached.keys.items() if name in settings}
    request = SpellOverrides(launch=run.launch, of=reached.target, settings=settings, keys=keys)
    spelled = worker.ask(request)
    return spelled.words or settings_text(spelled.settings)


def steps_first(
    targets: Sequence[TargetInfo], reaches: Callable[[TargetInfo], bool | None]
) -> list[TargetInfo]:
    """Those that are reached. A step takes longest, so the rest can run beside it."""
    return sorted(filter(reaches, targets), key=lambda target: not target.is_step)


def with_own_runs(run: Run, runs: list[TrainingRun]) -> Run:
    """What no run reaches is no gap of theirs, and a run that reaches nothing does not pass."""
    problems = [f"No target covers {own.origin}." for own in runs if not own.targets]
    return replace(
        run,
        runs=runs,
        complete=run.complete and not problems,
        problems=[*run.problems, *problems],
        upstreams=[replace(each, coverage=[], settings=[]) for each in run.upstreams],
        targets=[replace(each, not_checked=[]) for each in run.targets],
    )


def distinct(runs: Sequence[Understood], target: TargetInfo) -> list[Uses]:
    """The uses of a target, with those that would make the same cases together."""
    alike = defaultdict(list)
    for run in runs:
        for each in run.of(target.id):
            alike[repr(each)].append((run, each))
    return list(alike.values())


def as_one(parts: Sequence[Checked]) -> Checked:
    """Of one target under several runs. A finding that they share stands once."""
    results = []
    for check in CHECKS:
        own = [result for each in parts for result in each.results if result.check == check]
        worst = min(own, key=lambda result: _WORST_FIRST.index(result.outcome))
        results.append(replace(worst, cases=sum(result.cases for result in own)))
    findings = {finding.id: finding for each in parts[::-1] for finding in each.findings}
    refused = next((each.refused for each in parts if each.refused), None)
    return replace(parts[0], results=results, findings=list(findings.values()), refused=refused)

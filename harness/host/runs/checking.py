"""One run of `check`: each target with its profile and acceptances, gathered into a Run."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rlparity.host.acceptance.rules import judge_findings, stale_findings, with_stored
from rlparity.host.errors import UsageError
from rlparity.host.project.project import Project
from rlparity.host.runs.joining import with_joins
from rlparity.host.runs.newer_releases import NewerReleases
from rlparity.host.runs.own_runs import OwnRuns, as_one, distinct, steps_first, with_own_runs
from rlparity.host.runs.results import digest, tool_versions
from rlparity.host.runs.script_metadata import ScriptMetadata
from rlparity.host.runs.selection import Selection
from rlparity.host.upstreams.environments import Environment
from rlparity.host.workers.pool import Pool, Visit
from rlparity.host.workers.process import Worker
from rlparity.model import requests
from rlparity.model.run import BatchProfile, Run, unjudged
from rlparity.model.targets import TargetInfo, Upstream


@dataclass(kw_only=True)
class Checking:
    project: Project
    plan: requests.Plan
    selection: Selection
    jobs: int
    timeout: float
    logs: Path | None = None
    deadline: float | None = None
    """On the monotonic clock. The time left is shared among the targets left."""
    refusal: UsageError | None = None
    """A file or a profile of the user's that was refused while the rest ran."""
    only_own_runs: bool = False
    """Only what the runs of the profiles reach, under their settings."""

    def run(
        self, environments: Sequence[Environment], unavailable: Sequence[Upstream], blank: Run
    ) -> Run:
        self._own_runs = OwnRuns()
        self._pool = Pool(self._select, self._check, self.jobs, self.timeout, self.logs, self._open)
        if self.only_own_runs:
            self._pool.worth_an_import = 0  # A step takes longer than one.
        environments = [
            replace(each, large_tensors=bool(self.plan.batches), device=self.plan.device)
            for each in environments
        ]
        self._metadata = {each.label: ScriptMetadata(each) for each in environments}
        visits = self._pool.run(environments)
        self.refusal = next((v.failure for v in visits if isinstance(v.failure, UsageError)), None)
        files = [v for v in visits if isinstance(v.environment.source, requests.FileSource)]
        loaded = [v.environment.upstream(v.listing, v.failure) for v in visits if v not in files]
        torch = next((visit.listing.torch_version for visit in visits if visit.listing), None)
        blank = replace(
            blank,
            tools=tool_versions(torch) | blank.tools,
            upstreams=[*loaded, *unavailable],
            suites=dict(
                self._suite(each.environment, each.listing) for each in visits if each.listing
            ),
            problems=[*self._pool.problems, *(str(file.failure) for file in files if file.failure)],
        )
        checked = [_answer(visit, target) for visit in visits for target in visit.selected]
        if refused := next((each for each in checked if each.refused), None):
            info = refused.info
            said = f"{info.upstream} {info.version} refuses the settings: {refused.refused}."
            self.refusal = self.refusal or UsageError(said)
        run = gather(blank, checked, self.project.optional)
        if self.plan.illustrate and self.deadline is None and not run.problems:
            newer = NewerReleases(self.project, self.plan, self.timeout, self.only_own_runs)
            run = newer.added_to(run, [visit.environment for visit in visits if visit.listing])
        # The batch may fit a target of another shard.
        unused = [batch for batch in run.batches if batch.not_run and not batch.ran]
        if unused and not run.shard:
            problems = [_nothing_ran_on(batch) for batch in unused]
            run = replace(run, complete=False, problems=[*run.problems, *problems])
            # A target that could not be run at all is no fault of the batch.
            if not self.refusal and not any(each.outcome == "error" for each in run.results):
                self.refusal = UsageError(problems[0])
        if self.only_own_runs:
            return self._with_own_runs(run, visits)
        if self.plan.dtype is not None or self.plan.device != "cpu":
            return run  # A finding that needs another dtype or device is not gone.
        return replace(run, stale=stale_findings(run, self.project.accepted))

    def _with_own_runs(self, run: Run, visits: Sequence[Visit[requests.Checked]]) -> Run:
        steps = {target.id for target in run.targets if target.is_step}
        runs = [
            self._own_runs.summary(each, steps, visit.environment.origin)
            for visit in visits
            if visit.listing
            for each in self.project.runs_of(visit.listing.targets[0])
        ]
        return with_own_runs(run, runs)

    def _suite(self, environment: Environment, listing: requests.Listing) -> tuple[str, str]:
        """By a name and a digest that do not depend on where the project lies."""
        source = environment.source
        if isinstance(source, requests.FileSource):
            name, files = Path(source.path).name, [source.path]
        else:
            name, files = environment.label, source.plugins
        targets = [(each.id, self.project.profiles_for(each)) for each in listing.targets]
        return name, digest(*map(Path, files), besides=repr(targets))

    def _open(self, worker: Worker, listing: requests.Listing) -> None:
        self.project.read_profile(worker, listing.targets)

    def _select(self, environment: Environment, listing: requests.Listing) -> list[TargetInfo]:
        selected = self.selection(environment, listing)
        return steps_first(selected, self.project.reaches) if self.only_own_runs else selected

    def _check(self, worker: Worker, target: TargetInfo) -> requests.Checked:
        plan = with_stored(self.plan, self.project.accepted_for(target.id))
        if not self.only_own_runs:
            plan = plan.with_profiles(self.project.profiles_for(target))
            return self._checked(worker, target, replace(plan, seconds=self._share()))
        groups = distinct(self.project.runs_of(target), target)
        plans = (plan.only_for(group[0][1]) for group in groups)
        parts = [self._checked(worker, target, each) for each in plans]
        for group, checked in zip(groups, parts, strict=True):
            cures = {f.id: f.remedy.settings for f in checked.findings if f.remedy.settings}
            self._own_runs.note(worker, group, cures, checked.idle)
        return as_one(parts)

    def _checked(self, worker: Worker, target: TargetInfo, plan: requests.Plan) -> requests.Checked:
        entries = self.project.accepted_for(target.id)
        checked = worker.ask(requests.CheckTarget(target=target.id, plan=plan))
        if checked.lacks_packages and self._may_go_without(worker.environment):
            return _not_checked(checked)

        def replay(request: requests.ReplayWitness) -> requests.Replayed:
            return worker.ask(replace(request, device=plan.device))

        findings = judge_findings(checked.findings, entries, replay)
        findings = list(map(self._metadata[worker.environment.label].added_to, findings))
        if self.project.reaches(target) is False:
            findings = [replace(finding, in_profile=False) for finding in findings]
        return replace(checked, findings=findings)

    def _may_go_without(self, environment: Environment) -> bool:
        """An environment of the user's own need not hold a trainer, unless -k asks for steps."""
        return environment.is_the_users and "step" not in (self.selection.keyword or "").lower()

    def _share(self) -> float | None:
        if self.deadline is None:
            return None
        left = max(self.deadline - time.monotonic(), 0)
        return left * min(self.jobs / (self._pool.targets_left() + 1), 1)


def gather(blank: Run, checked: Sequence[requests.Checked], optional: Collection[str]) -> Run:
    """The run with what came of its targets, and with any upstream that they lacked."""
    checked = [_excused(each, optional) for each in checked]
    upstreams = [replace(each, optional=each.name in optional) for each in blank.upstreams]
    lacking = {(u.name, u.version): u for each in checked for u in each.unavailable}
    upstreams += [each for each in lacking.values() if each not in upstreams]
    results = [result for each in checked for result in each.results]
    return replace(
        blank,
        complete=not blank.problems
        and all(upstream.status == "live" for upstream in upstreams)
        and all(result.outcome != "error" for result in results),
        upstreams=upstreams,
        targets=[each.info for each in checked],
        results=results,
        findings=with_joins(checked, [entry for each in upstreams for entry in each.coverage]),
        batches=[_with_targets(batch, checked) for batch in blank.batches],
    )


def _excused(checked: requests.Checked, optional: Collection[str]) -> requests.Checked:
    """A target is skipped, and no error, if the upstream that it lacks is optional."""
    missing = [replace(each, optional=each.name in optional) for each in checked.unavailable]
    if not missing or not all(each.optional for each in missing):
        return checked
    return replace(_not_checked(checked), unavailable=missing)


def _not_checked(checked: requests.Checked) -> requests.Checked:
    return replace(checked, results=[replace(r, outcome="not_reached") for r in checked.results])


def _with_targets(batch: BatchProfile, checked: Sequence[requests.Checked]) -> BatchProfile:
    ran, not_run = [], {}
    for each in checked:
        if batch.name in each.not_run_on:
            not_run[each.info.id] = each.not_run_on[batch.name]
        elif any(result.outcome in ("pass", "fail") for result in each.results):
            ran.append(each.info.id)
        else:
            not_run[each.info.id] = "it was not run at all"
    return replace(batch, ran=ran, not_run=not_run)


def _nothing_ran_on(batch: BatchProfile) -> str:
    reasons = [reason for reason, _ in Counter(batch.not_run.values()).most_common(3)]
    return f"No target ran on {batch.name}: {'; or '.join(reasons)}."


def _answer(visit: Visit[requests.Checked], target: TargetInfo) -> requests.Checked:
    answer = visit.answer(target)
    if isinstance(answer, requests.Checked):
        return answer
    results = unjudged(target.id, target.version, "error", str(answer))
    return requests.Checked(info=target, results=results, findings=[])

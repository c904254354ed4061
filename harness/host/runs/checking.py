"""One run of `check`: each target with its profile and acceptances, gathered into a Run."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rlparity.host.acceptance.rules import judge_finding, stale_findings, with_stored
from rlparity.host.errors import UsageError, WorkerFailed
from rlparity.host.project.project import Project
from rlparity.host.runs.results import tool_versions
from rlparity.host.runs.selection import Selection
from rlparity.host.upstreams.environments import Environment
from rlparity.host.workers.counterparts import excused
from rlparity.host.workers.pool import Pool, Visit
from rlparity.host.workers.process import Worker
from rlparity.model.requests import (
    Checked,
    CheckTarget,
    FileSource,
    Listing,
    Plan,
    Replayed,
    ReplayWitness,
)
from rlparity.model.run import BatchProfile, Run, unjudged
from rlparity.model.targets import TargetInfo, Upstream


@dataclass(kw_only=True)
class Checking:
    project: Project
    plan: Plan
    selection: Selection
    jobs: int
    timeout: float
    logs: Path | None = None
    optional: Collection[str] = ()
    deadline: float | None = None
    """On the monotonic clock. The time left is shared among the targets left."""
    refusal: UsageError | None = None
    """A file or a profile of the user's that was refused while the rest ran."""

    def run(
        self, environments: Sequence[Environment], unavailable: Sequence[Upstream], blank: Run
    ) -> Run:
        self._pool = Pool(self._select, self._check, self.jobs, self.timeout, self.logs)
        environments = [replace(e, large_tensors=bool(self.plan.batches)) for e in environments]
        visits = self._pool.run([self.project.with_plugins(each) for each in environments])
        self.refusal = next((v.failure for v in visits if isinstance(v.failure, UsageError)), None)
        if self._pool.interrupted:
            blank = replace(blank, problems=[*blank.problems, "The run was interrupted."])
        run = gather(visits, unavailable, blank, self.optional)
        # The batch may fit a target of another shard.
        unused = [batch for batch in run.batches if batch.not_run and not batch.ran]
        if unused and not run.shard:
            problems = [_nothing_ran_on(batch) for batch in unused]
            run = replace(run, complete=False, problems=[*run.problems, *problems])
            # A target that could not be run at all is no fault of the batch.
            if not self.refusal and not any(each.outcome == "error" for each in run.results):
                self.refusal = UsageError(problems[0])
        if self.plan.dtype is not None:
            return run  # A finding that needs another dtype is not gone.
        return replace(run, stale=stale_findings(run, self.project.accepted))

    def _select(self, environment: Environment, listing: Listing) -> list[TargetInfo]:
        self.project.require_fit(listing.targets)
        return self.selection(environment, listing)

    def _check(self, worker: Worker, target: TargetInfo) -> Checked:
        entries = self.project.accepted_for(target.id)
        profile = self.project.profile_for(target)
        plan = replace(with_stored(self.plan, entries), profile=profile, seconds=self._share())
        checked = worker.ask(CheckTarget(target=target.id, plan=plan))

        def replay(request: ReplayWitness) -> Replayed:
            return worker.ask(replace(request, device=plan.device))

        findings = [judge_finding(finding, entries, replay) for finding in checked.findings]
        if self.project.reaches(target) is False:
            findings = [replace(finding, in_profile=False) for finding in findings]
        return replace(checked, findings=findings)

    def _share(self) -> float | None:
        if self.deadline is None:
            return None
        left = max(self.deadline - time.monotonic(), 0)
        return left * min(self.jobs / (self._pool.targets_left() + 1), 1)


def upstream_of(visit: Visit[Checked], optional: Collection[str] = ()) -> Upstream | None:
    source = visit.environment.source
    if isinstance(source, FileSource):
        return None
    return Upstream(
        name=source.release.name,
        version=source.release.version,
        status="live" if visit.listing else "unavailable",
        reason=None if visit.listing else str(visit.failure or "the run was interrupted"),
        optional=source.release.name in optional,
        coverage=visit.listing.coverage if visit.listing else [],
    )


def gather(
    visits: Sequence[Visit[Checked]],
    unavailable: Sequence[Upstream],
    blank: Run,
    optional: Collection[str],
) -> Run:
    checked = [_answer(visit, target) for visit in visits for target in visit.selected]
    upstreams = [*filter(None, (upstream_of(visit, optional) for visit in visits)), *unavailable]
    checked = [excused(each, optional) for each in checked]
    lacking = {(u.name, u.version): u for each in checked for u in each.unavailable}
    upstreams += [each for each in lacking.values() if each not in upstreams]
    results = [result for each in checked for result in each.results]
    problems = blank.problems + [
        str(visit.failure)
        for visit in visits
        if visit.failure and isinstance(visit.environment.source, FileSource)
    ]
    torch = next((visit.listing.torch_version for visit in visits if visit.listing), None)
    return replace(
        blank,
        complete=not problems
        and all(upstream.status == "live" for upstream in upstreams)
        and all(result.outcome != "error" for result in results),
        tools=tool_versions(torch) | blank.tools,
        upstreams=upstreams,
        targets=[each.info for each in checked],
        results=results,
        findings=[finding for each in checked for finding in each.findings],
        problems=problems,
        batches=[_with_targets(batch, checked) for batch in blank.batches],
    )


def _with_targets(batch: BatchProfile, checked: Sequence[Checked]) -> BatchProfile:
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


def _answer(visit: Visit[Checked], target: TargetInfo) -> Checked:
    answer = visit.answers.get(target.id, WorkerFailed("the run was interrupted"))
    if isinstance(answer, Checked):
        return answer
    results = unjudged(target.id, target.version, "error", str(answer))
    return Checked(info=target, results=results, findings=[])

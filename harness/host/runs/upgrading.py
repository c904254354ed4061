"""One run of `upgrade`: every target through both versions, gathered into a Run."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from rlparity.host.acceptance.rules import as_earlier, judge_changes
from rlparity.host.errors import UsageError, WorkerFailed
from rlparity.host.project.project import Project
from rlparity.host.runs.moved_profile import MovedProfile
from rlparity.host.runs.own_runs import OwnRuns, steps_first, with_own_runs
from rlparity.host.runs.results import tool_versions
from rlparity.host.runs.selection import Selection
from rlparity.host.upstreams.environments import Environment
from rlparity.host.workers.log import log_of
from rlparity.host.workers.pool import Pool, Visit
from rlparity.host.workers.process import Worker
from rlparity.model.findings import Change, ChangeKind, stable_id
from rlparity.model.requests import Compared, CompareTarget, Listing, ListTargets, Plan
from rlparity.model.run import Comparison, Result, Run, unjudged
from rlparity.model.targets import TargetInfo
from rlparity.model.toy import Toy, TrainToy, training_plots


@dataclass
class Upgrade:
    old: Environment
    new: Environment
    project: Project
    plan: Plan
    selection: Selection
    jobs: int
    timeout: float
    logs: Path | None = None
    only_own_runs: bool = False
    """Only what the runs of the profile reach, under their settings."""
    _before: dict[str, TargetInfo] = field(default_factory=dict)
    _partners: dict[int, Worker] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self, blank: Run) -> Run:
        self._spare: Worker | None = self._old_worker()
        first, self._own_runs = self._spare, OwnRuns()
        self._profile = MovedProfile(self.project, self.only_own_runs)
        pool = Pool(self._select, self._compare, self.jobs, self.timeout, self.logs, self._open)
        # Both versions import at the same time.
        with ThreadPoolExecutor(1) as background:
            self._old_listing = background.submit(self._open_old, first)
            try:
                (visit,) = pool.run([self.new])
                failure = None if pool.interrupted else self._old_listing.exception()
            finally:
                for worker in {first, *self._partners.values()}:
                    worker.cancel()
        for worker in {first, *self._partners.values()}:
            worker.close()
        for error in (failure, visit.failure):
            if isinstance(error, UsageError):
                raise error
        before = None if self._old_listing.exception() else self._old_listing.result()
        upstreams = [
            replace(self.old.upstream(before, failure), coverage=[], settings=[]),
            self.new.upstream(visit.listing, visit.failure),
        ]
        run = replace(blank, upstreams=upstreams, problems=pool.problems, tools=tool_versions())
        if before is None or visit.listing is None:
            return run
        removed = self._removed(before, visit.listing)
        if not self.selection.matched:
            raise self.selection.nothing_selected()
        run = self._gathered(run, visit, removed)
        if not self.only_own_runs:
            return run
        runs = [self._own_runs.summary(each, set(), self.old.origin) for each in self._profile.runs]
        return with_own_runs(run, runs)

    def _open_old(self, worker: Worker) -> Listing:
        listing = worker.ask(ListTargets())
        self._profile.read_old(worker, listing)
        return listing

    def _open(self, worker: Worker, listing: Listing) -> None:
        self._profile.read_new(worker, listing)

    def _old_worker(self) -> Worker:
        return Worker(self.old, self.timeout, log_of(self.old, self.logs))

    def _select(self, environment: Environment, listing: Listing) -> list[TargetInfo]:
        if self._old_listing.exception():
            return []
        before = self._old_listing.result().targets
        self._before = {target.id: target for target in before}
        self._profile.require_one_side()
        selected = self.selection(environment, listing)
        return steps_first(selected, self._profile.reaches) if self.only_own_runs else selected

    def _removed(self, before: Listing, now: Listing) -> list[TargetInfo]:
        still = {target.id for target in now.targets}
        gone = [target for target in before.targets if target.id not in still]
        gone = list(filter(self._profile.reaches, gone)) if self.only_own_runs else gone
        return self.selection(self.old, replace(before, targets=gone))

    def _compare(self, worker: Worker, target: TargetInfo) -> Compared:
        before = self._before.get(target.id)
        if before is None:
            change = self._presence(target, "added", f"New in {target.version}.")
            return Compared(comparison=Comparison(target=target.id, cases=0), changes=[change])
        for side in (before, target):
            if side.broken:
                raise WorkerFailed(f"{side.version}: {side.broken}")
        with self._lock:
            if id(worker) not in self._partners:
                self._partners[id(worker)], self._spare = self._spare or self._old_worker(), None
        groups = self._profile.uses(before, target)
        if not self.only_own_runs:
            plan = self.plan.with_profiles([group[0][1].settings for group in groups])
            # In the file's order: the case that shows a change first decides its id.
            earlier = list(map(as_earlier, self.project.accepted_for(target.id)))
            return self._compared(worker, target, replace(plan, earlier=earlier))
        plans = (self.plan.only_for(group[0][1]) for group in groups)
        parts = [self._compared(worker, target, each) for each in plans]
        for group, part in zip(groups, parts, strict=True):
            restored = {each.id: each.restored_by for each in part.changes if each.restored_by}
            self._own_runs.note(worker, self._profile.spellable(group), restored)
        # A default that the run does not feel has no witness, and a metric trains nothing.
        felt = {c.id: c for each in parts for c in each.changes if c.witness and not c.metric}
        cases = sum(each.comparison.cases for each in parts)
        return Compared(
            comparison=replace(parts[0].comparison, cases=cases),
            changes=list(felt.values()),
            error=next((each.error for each in parts if each.error), None),
        )

    def _compared(self, worker: Worker, target: TargetInfo, plan: Plan) -> Compared:
        request = CompareTarget(target=target.id, plan=plan)
        compared = worker.ask(request, partner=self._partners[id(worker)])
        changes = [self._placed(change, target) for change in compared.changes]
        if self.plan.illustrate:
            changes = [_with_training(c, self._partners[id(worker)], worker) for c in changes]
        return replace(compared, changes=changes)

    def _placed(self, change: Change, target: TargetInfo) -> Change:
        if change.in_profile is not None:
            return change
        return replace(change, in_profile=self._profile.reaches(target))

    def _presence(self, target: TargetInfo, kind: ChangeKind, summary: str) -> Change:
        change = Change(
            id=stable_id(target.id, "", kind, [], []), target=target.id, kind=kind, summary=summary
        )
        return self._placed(change, target)

    def _gathered(self, run: Run, visit: Visit[Compared], removed: list[TargetInfo]) -> Run:
        targets = visit.selected
        compared = [each for each in map(visit.answer, targets) if isinstance(each, Compared)]
        changes = [change for each in compared for change in each.changes]
        gone = f"No longer in {run.upstreams[1].version}."
        changes += [self._presence(target, "removed", gone) for target in removed]
        changes += self._profile.changes()
        errors = list(_errors(visit))
        run = replace(
            run,
            complete=not errors and not run.problems,
            targets=[*filter(None, (self._before.get(t.id) for t in targets)), *removed, *targets],
            results=errors,
            changes=changes,
            comparisons=[each.comparison for each in compared],
        )
        return judge_changes(run, self.project.accepted)


def _with_training(change: Change, old: Worker, new: Worker) -> Change:
    """With the toy's curves under both versions, if the gradient moves on realistic batches."""
    impact, witness = change.impact, change.witness
    if impact is None or witness is None or change.in_profile is False:
        return change
    figures = impact.gradient_cosine, impact.gradient_norm_ratio
    if all(figure is None or abs(figure - 1) < 1e-4 for figure in figures):
        return change
    toy = Toy(micro_batches=4 if any(each.split for each in witness.exhibits) else 1)
    request = TrainToy(
        target=change.target,
        output=change.output,
        settings=change.settings,
        toy=toy,
        with_reference=False,
    )
    before = old.ask(request)
    if before.calibration is None or before.target is None:
        return change
    now = new.ask(replace(request, calibration=before.calibration))
    if now.target is None:
        return change
    curves = {witness.exhibits[1].label: now.target, witness.exhibits[0].label: before.target}
    return replace(change, plots=training_plots(toy, before.calibration, curves))


def _errors(visit: Visit[Compared]) -> Iterator[Result]:
    for target in visit.selected:
        answer = visit.answer(target)
        if reason := answer.error if isinstance(answer, Compared) else str(answer):
            yield unjudged(target.id, target.version, "error", reason)[0]

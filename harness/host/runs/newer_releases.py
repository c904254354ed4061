"""A newer release as a cure: one of the same run, or the built-in pin if it is in the cache."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from packaging.version import Version

from rlparity.host.errors import Unavailable, UsageError, WorkerFailed
from rlparity.host.progress import announce
from rlparity.host.project.project import Project
from rlparity.host.runs.replaying import stored_finding
from rlparity.host.upstreams.environments import Environment, resolve
from rlparity.host.upstreams.overlays import is_cached
from rlparity.host.workers.process import Worker
from rlparity.model.findings import Finding
from rlparity.model.requests import Checked, CheckTarget, ListTargets, Plan
from rlparity.model.run import Run


@dataclass(frozen=True)
class NewerReleases:
    project: Project
    plan: Plan
    timeout: float
    only_the_failing: bool = False

    def added_to(self, run: Run, environments: Sequence[Environment]) -> Run:
        cured: dict[int, str] = {}
        curable = run.failing_findings() if self.only_the_failing else run.findings
        upstreams = [each for each in environments if each.spec]
        for old in upstreams:
            own = {t.id for t in run.targets if t.upstream == old.release.name}
            for new in self._newer(old, upstreams):
                left = [
                    each
                    for each in curable
                    if each.target in own and each.version == old.release.version
                    if each.severity != "note" and id(each) not in cured
                ]
                # The remedy is an extra: a release that does not load offers none.
                with suppress(Unavailable, UsageError, WorkerFailed):
                    for finding in self._gone_in(new, left) if left else ():
                        cured[id(finding)] = new.release.version
        findings = [
            replace(each, remedy=replace(each.remedy, version=cured.get(id(each))))
            for each in run.findings
        ]
        return replace(run, findings=findings)

    def _newer(self, old: Environment, in_the_run: Sequence[Environment]) -> list[Environment]:
        spec = old.spec
        assert spec is not None
        found = {each.release.number: each for each in in_the_run if each.spec == spec}
        pin = Version(spec.pin)
        if pin.release > old.release.number and not spec.from_git and is_cached(spec, pin):
            found.setdefault(pin.release, self.project.with_plugins(resolve(spec)))
        return [found[number] for number in sorted(found) if number > old.release.number]

    def _gone_in(self, new: Environment, findings: list[Finding]) -> Iterator[Finding]:
        """Its witness holds there, and the fixed cases of a function do not find it again."""
        announce(f"Trying {new.label} as a cure")
        plan = Plan(seed=self.plan.seed, recipes=[], dtype=self.plan.dtype, illustrate=False)
        plan = replace(plan, device=self.plan.device)
        with Worker(replace(new, device=plan.device), self.timeout) as worker:
            listing = worker.ask(ListTargets())
            steps = {each.id for each in listing.targets if each.is_step}

            @cache
            def checked(target: str) -> Checked:
                return worker.ask(CheckTarget(target=target, plan=plan))

            for each in findings:
                if (
                    stored_finding(each, each.allowed_causes).outcome(worker, listing).state
                    != "holds"
                ):
                    continue
                if each.target in steps or _is_gone(each, checked(each.target)):
                    yield each


def _is_gone(finding: Finding, checked: Checked) -> bool:
    ran = all(each.outcome != "error" for each in checked.results)
    return ran and all(each.id != finding.id for each in checked.findings)

"""One run of `check`: which targets, with what plan, and the answers gathered into a Run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from rlparity.host.environments import Environment
from rlparity.host.errors import UsageError, WorkerFailed
from rlparity.host.outputs import tool_versions
from rlparity.host.pool import Visit
from rlparity.model.checks import CHECKS
from rlparity.model.requests import Checked, FileSource, Listing
from rlparity.model.run import Result, Run
from rlparity.model.targets import TargetInfo, Upstream


@dataclass
class Selection:
    """Applies -k and --shard to each listing, and remembers what it saw."""

    keyword: str | None = None
    shard: tuple[int, int] | None = None
    matched: int = 0
    seen: list[str] = field(default_factory=list)
    _files: dict[str, str] = field(default_factory=dict)

    def __call__(self, environment: Environment, listing: Listing) -> list[TargetInfo]:
        if isinstance(environment.source, FileSource):
            self._refuse_duplicates(environment.source.path, listing)
        self.seen += [target.id for target in listing.targets]
        keyword = (self.keyword or "").lower()
        matching = [target for target in listing.targets if keyword in target.id.lower()]
        self.matched += len(matching)
        index, count = self.shard or (1, 1)
        return matching[index - 1 :: count]

    def _refuse_duplicates(self, path: str, listing: Listing) -> None:
        for target in listing.targets:
            if (other := self._files.setdefault(target.id, path)) != path:
                first, second = sorted([other, path])
                raise UsageError(f"{first} and {second} both have a target {target.id}.")

    def nothing_selected(self) -> UsageError:
        if not self.seen:
            return UsageError("There are no targets to check.")
        return UsageError(
            f"-k {self.keyword!r} selects none of the {len(self.seen)} targets. "
            "`rlparity list` shows their ids."
        )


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
    )


def _answer(visit: Visit[Checked], target: TargetInfo) -> Checked:
    answer = visit.answers.get(target.id, WorkerFailed("the run was interrupted"))
    if isinstance(answer, Checked):
        return answer
    results = [
        Result(
            target=target.id,
            version=target.version,
            check=check,
            outcome="error",
            reason=str(answer),
        )
        for check in CHECKS
    ]
    return Checked(info=target, results=results, findings=[])

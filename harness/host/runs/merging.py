"""Several results of `check` as one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rlparity.host.errors import UsageError
from rlparity.host.runs.selection import MAX_SHARDS
from rlparity.model.run import BatchProfile, Run
from rlparity.model.targets import TargetInfo, Upstream


def merge(by_path: Mapping[Path, Run]) -> Run:
    _require_compatible(by_path)
    runs = sorted(by_path.values(), key=lambda run: run.shard or [0])
    if runs[0].command == "upgrade":
        return runs[0]
    targets = _in_listed_order(runs)
    place = {(target.id, target.version): index for index, target in enumerate(targets)}
    results = [result for run in runs for result in run.results]
    findings = [finding for run in runs for finding in run.findings]
    missing = _missing_shards(runs)
    seeds = list(dict.fromkeys(str(run.seed) for run in runs))
    found = {finding.id for finding in findings}
    return replace(
        runs[0],
        complete=all(run.complete for run in runs) and not missing,
        started=min(run.started for run in runs),
        seconds=round(sum(run.seconds for run in runs), 1),
        tools=runs[0].tools | ({"seeds": ", ".join(seeds)} if len(seeds) > 1 else {}),
        fail_on="fragile" if any(run.fail_on == "fragile" for run in runs) else "wrong",
        shard=None,
        suites={name: digest for run in runs for name, digest in run.suites.items()},
        upstreams=_upstreams(runs),
        targets=targets,
        results=sorted(results, key=lambda each: place.get((each.target, each.version), 0)),
        findings=sorted(findings, key=lambda each: place.get((each.target, each.version), 0)),
        stale=sorted({each for run in runs for each in run.stale} - found),
        problems=list(dict.fromkeys([*(each for run in runs for each in run.problems), *missing])),
        batches=_batches(runs),
    )


def _require_compatible(by_path: Mapping[Path, Run]) -> None:
    holders: dict[tuple[str, str], Path] = {}
    for path, run in by_path.items():
        if run.command == "upgrade" and len(by_path) > 1:
            raise UsageError(f"{path} is the result of an upgrade, which cannot be merged.")
        if run.shard and not (
            len(run.shard) == 2 and 1 <= run.shard[0] <= run.shard[1] <= MAX_SHARDS
        ):
            raise UsageError(f"{path}: at shard: {run.shard} is not [index, count].")
        for result in run.results:
            if (other := holders.setdefault((result.target, result.version), path)) != path:
                raise UsageError(f"{other} and {path} both hold {result.target} {result.version}.")
    first: dict[str, tuple[Path, str]] = {}
    for path, run in by_path.items():
        for name, value in _terms(run).items():
            other, theirs = first.setdefault(name, (path, value))
            if theirs != value:
                raise UsageError(
                    f"These are shards of different runs: {name} is {theirs or 'not given'} in "
                    f"{other} and {value or 'not given'} in {path}. Run all with the same "
                    "options, files and --seed."
                )


def _terms(run: Run) -> dict[str, str]:
    """What every shard of its run has in common."""
    if not run.shard:
        return {}
    tools = dict.fromkeys(("device", "dtype", "hypothesis"), "") | run.tools
    # A fleet of runners takes up a patch release of Python one machine at a time.
    tools["python"] = ".".join(tools.get("python", "").split(".")[:2])
    if not run.suites:
        tools.pop("torch", None)  # It started no worker, so it knows only the host's.
    return {
        "the number of shards": str(run.shard[1]),
        "the seed": str(run.seed),
        "--fail-on": run.fail_on,
        **tools,
        **run.asked,
        **{f"the digest of {name}": digest for name, digest in run.suites.items()},
    }


def _in_listed_order(runs: list[Run]) -> list[TargetInfo]:
    """Shards take an upstream's targets in turn, and this deals them back."""
    suites: dict[tuple[str, str], int] = {}
    keyed = []
    for run in runs:
        taken: Counter[int] = Counter()
        for target in run.targets:
            suite = suites.setdefault((target.id.partition("/")[0], target.version), len(suites))
            keyed.append(((suite, taken[suite]), target))
            taken[suite] += 1
    return [target for _, target in sorted(keyed, key=lambda pair: pair[0])]


def _missing_shards(runs: list[Run]) -> list[str]:
    """Every upstream and file needs every shard: two jobs may have seen different versions."""
    shards = [(run.shard[0], run.shard[1], _seen_by(run)) for run in runs if run.shard]
    if not shards:
        return []
    seen = {name for *_, names in shards for name in names}
    missing = []
    for index in range(1, shards[0][1] + 1):
        present = [names for number, _, names in shards if number == index]
        lacking = sorted(seen.difference(*present))
        if lacking or not present:
            what = f" for {', '.join(lacking)}" if present else ""
            missing.append(f"Shard {index}/{shards[0][1]} is missing{what}.")
    return missing


def _seen_by(run: Run) -> set[str]:
    return {*run.suites, *(f"{u.name} {u.version}" for u in run.upstreams if u.status == "live")}


def _batches(runs: list[Run]) -> list[BatchProfile]:
    merged: dict[str, BatchProfile] = {}
    for batch in (each for run in runs for each in run.batches):
        if earlier := merged.get(batch.name):
            ran, not_run = earlier.ran + batch.ran, earlier.not_run | batch.not_run
            batch = replace(batch, ran=ran, not_run=not_run)
        merged[batch.name] = batch
    return list(merged.values())


def _upstreams(runs: list[Run]) -> list[Upstream]:
    merged: dict[tuple[str, str], Upstream] = {}
    for upstream in (each for run in runs for each in run.upstreams):
        key = upstream.name, upstream.version
        if key not in merged or upstream.status == "unavailable":
            merged[key] = upstream
    return list(merged.values())

"""What a run comes to: its one-sentence verdict, its counts, and what it did not check."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rlparity.model.run import Run
from rlparity.report import own_runs
from rlparity.report.grouping import group_findings
from rlparity.report.wording import counted, some


@dataclass(frozen=True)
class Conclusion:
    state: Literal["incomplete", "failing", "passing"]
    sentence: str


@dataclass(frozen=True)
class Gap:
    """Something that was not checked."""

    kind: Literal[
        "unavailable", "problem", "error", "caution", "not_reached", "not_compared", "no_target"
    ]
    what: str
    why: str
    count: int = 1
    """The names that `what` stands for."""

    @property
    def breaks_run(self) -> bool:
        return self.kind in ("unavailable", "problem", "error")


def verdict(run: Run) -> Conclusion:
    if run.command == "upgrade":
        failing, noun, others = len(run.failing_changes()), "change", len(run.changes)
        quiet = "no change fails the run" if others else "nothing changed in what was compared"
        loud = f"{counted(failing, noun)} to results"
    else:
        failing, others = len(run.failing_findings()), len(run.findings)
        quiet = "no failing finding" if others else "no finding"
        causes = sum(group.standing == "failing" for group in group_findings(run))
        loud = counted(failing, "failing finding")
        loud += f", from {counted(causes, 'cause')}" * (causes < failing)
    if run.runs and run.command == "check":
        whose = "these runs" if run.runs[1:] else "this run"
        quiet = f"no fault that was looked for affects {whose}"
        loud = f"{counted(causes, 'problem')} affect{'s' * (causes == 1)} {whose}"
    if not run.complete:
        found = loud if failing else quiet
        sentence = f"Incomplete: not everything could be run. Of the rest: {found}."
        return Conclusion("incomplete", sentence)
    if failing:
        return Conclusion("failing", f"{loud}.")
    return Conclusion("passing", f"{quiet.capitalize()}.")


def subject(run: Run) -> str:
    """What was under test, with versions."""
    if run.command == "upgrade" and len(run.upstreams) == 2:
        old, new = run.upstreams
        return f"{old.name} {old.version} → {new.version}"
    named = [f"{upstream.name} {upstream.version}" for upstream in run.upstreams]
    own = [target.id.partition("/")[0] for target in run.targets if target.upstream is None]
    chosen = [run.tools[name] for name in ("device", "dtype") if name in run.tools]
    return some(named + own, 8) + (f" ({', '.join(chosen)})" if chosen else "")


def extent(run: Run) -> str:
    """How much was checked or compared."""
    if run.command == "upgrade":
        compared = [each for each in run.comparisons if each.cases]
        outputs = counted(sum(len(each.outputs) for each in compared), "output")
        cases = counted(sum(each.cases for each in compared), "case")
        return f"Compared {outputs} of {counted(len(compared), 'target')} on {cases}."
    outcomes = Counter(result.outcome for result in run.results)
    targets = len({(result.target, result.version) for result in run.results})
    return (
        f"{counted(targets, 'target')}: {counted(outcomes['pass'], 'check')} passed, "
        f"{outcomes['fail']:,} failed, {outcomes['error']:,} could not be run, "
        f"{outcomes['not_reached']:,} met no qualifying case, "
        f"{outcomes['not_applicable']:,} do not apply."
    )


def gaps(run: Run) -> list[Gap]:
    """Those that make the run incomplete come first."""
    found = []
    for each in (each for each in run.upstreams if each.status == "unavailable"):
        name = f"{each.name} {each.version}{' (optional)' if each.optional else ''}"
        found.append(Gap("unavailable", name, each.reason or "unavailable"))
    found += [Gap("problem", "the run", problem) for problem in run.problems]
    found += _unfinished(run, "error")
    for each in (each for each in run.upstreams if each.conflict):
        found.append(
            Gap("caution", f"{each.name} with a torch that it supports", str(each.conflict))
        )
    found += [Gap("caution", "of your run", each) for each in own_runs.not_checked(run)]
    found += [*_weakly_accepted(run), *_not_on_batches(run), *_not_compared(run)]
    return [*found, *_unfinished(run, "not_reached"), *_without_target(run), *_untaken(run)]


def _unfinished(run: Run, outcome: Literal["error", "not_reached"]) -> Iterator[Gap]:
    by_reason = defaultdict(list)
    for result in run.results:
        if result.outcome == outcome:
            by_reason[result.reason or outcome.replace("_", " ")].append(result)
    for reason, results in by_reason.items():
        checks = list(dict.fromkeys(result.check for result in results))
        which = ", ".join(checks) if len(checks) <= 3 else counted(len(checks), "check")
        yield Gap(
            outcome,
            f"{which} of {some((r.target for r in results), 3)}",
            reason,
            len({r.target for r in results}),
        )


def _weakly_accepted(run: Run) -> list[Gap]:
    if not (ids := [finding.id for finding in run.findings if finding.guards_less]):
        return []
    why = (
        "such an acceptance pins little more than its witness, so it guards less and a later "
        "fault could hide behind it. Renew it with `rlparity accept --renew`"
    )
    return [
        Gap("caution", f"what lies behind {counted(len(ids), 'acceptance')} ({some(ids, 2)})", why)
    ]


def _not_on_batches(run: Run) -> list[Gap]:
    by_reason = defaultdict(list)
    for batch in run.batches:
        for target, reason in batch.not_run.items():
            by_reason[batch.name, reason].append(target)
    return [
        Gap("not_reached", f"{some(targets, 3)} on {name}", reason, len(targets))
        for (name, reason), targets in by_reason.items()
    ]


def _not_compared(run: Run) -> list[Gap]:
    by_reason = defaultdict(list)
    for comparison in run.comparisons:
        for reason in comparison.not_compared:
            by_reason[reason].append(comparison.target)
    return [
        Gap("not_compared", some(targets, 3), reason, len(targets))
        for reason, targets in by_reason.items()
    ]


def _untaken(run: Run) -> list[Gap]:
    """The paths through training steps that cannot run here."""
    by_path = defaultdict(list)
    for target in run.targets:
        for path in target.not_checked:
            by_path[target.upstream, path].append(target.id)
    return [Gap("no_target", some(targets, 3), path) for (_, path), targets in by_path.items()]


def _without_target(run: Run) -> list[Gap]:
    by_reason = defaultdict(list)
    for upstream in run.upstreams:
        for entry in (*upstream.coverage, *upstream.settings):
            if entry.level == "none":
                by_reason[upstream.name, entry.reason or "no target covers it"].append(entry.name)
    return [
        Gap("no_target", f"{name}: {', '.join(entries)}", reason, len(entries))
        for (name, reason), entries in by_reason.items()
    ]

"""The summary that ends a run: what fails in full, the rest as briefly as its number demands."""

import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from rlparity.model.findings import Change
from rlparity.model.run import Run
from rlparity.report import grouping
from rlparity.report.sentences import batch_text, change_lines, group_lines, group_place, tally
from rlparity.report.verdict import extent, gaps, subject, verdict
from rlparity.report.wording import counted, one_line, printable, some

_STYLES = {
    "wrong": "bold red",
    "regressed": "bold red",
    "failing": "bold red",
    "fixed": "bold green",
    "passing": "bold green",
    "note": "cyan",
    "added": "cyan",
}
_FEW = 8
"""More items than this of a kind that does not fail the run are shortened."""
_INDENT = 7


def print_summary(run: Run, console: Console, out_dir: Path | None) -> None:
    """`out_dir` is where the reports were written; None if they could not be."""
    if run.command == "upgrade":
        _print_changes(run, console)
    else:
        _print_findings(run, console, out_dir)
    _print_gaps(run, console)
    console.print()
    for batch in run.batches:
        _line(console, batch_text(batch))
    if run.stale:
        _line(console, f"Stale, accepted but no longer found: {', '.join(run.stale)}", "yellow")
    result = verdict(run)
    _line(console, extent(run))
    _line(console, tally(run))
    _line(console, result.sentence, _STYLES.get(result.state, "bold yellow"))
    _line(console, f"{subject(run)}; seed {run.seed}".removeprefix("; "))
    if out_dir is not None:
        _line(console, f"Report: {out_dir / 'report.html'}")


def _print_findings(run: Run, console: Console, out_dir: Path | None) -> None:
    groups = grouping.group_findings(run)
    names = grouping.finding_names(run)
    unaccepted = [group for group in groups if group.standing != "accepted"]
    notes = [group for group in unaccepted if group.first.severity == "note"]
    failing = [group for group in groups if group.standing == "failing"]
    lesser = [g for g in unaccepted if g.standing != "failing" and g.first.severity != "note"]
    brief = lesser if len(lesser) > _FEW else []
    for group in failing if brief else failing + lesser:
        first = group.first
        console.print()
        _heading(console, first.severity, f"{first.target}  {first.output}", group_place(group))
        _details(console, group_lines(group))
        if first.script and out_dir is not None:
            script = out_dir / "repro" / f"{names[first.id, first.version]}.py"
            _line(console, f"{'':{_INDENT}}Reproduce: python {shlex.quote(str(script))}")
    if run.upstreams and any(group.first.script for group in failing):
        console.print()
        hint = "Where the upstream is not installed, use `uv run SCRIPT` or `rlparity replay ID`."
        _line(console, hint, "dim")
    if brief or notes:
        console.print()
    for group in brief + (notes if len(notes) <= _FEW else []):
        _print_in_one_line(group, console)
    if len(notes) > _FEW:
        by_check = Counter(each.checks[0] for group in notes for each in group.findings)
        listed = ", ".join(f"{count} in {check}" for check, count in by_check.most_common())
        _heading(console, "note", "", f"{listed}; the report has each.")


def _print_in_one_line(group: grouping.FindingGroup, console: Console) -> None:
    first = group.first
    targets = {finding.target for finding in group.findings}
    where = f"{first.target}  {some((each.output for each in group.findings), 2)}"
    if len(targets) > 1:
        where = f"{grouping.owner(first.target)}, {counted(len(targets), 'target')}"
    outside = " (outside your profile)" if group.standing == "outside" else ""
    _heading(console, first.severity, where + outside, one_line(group.headline, 200))


def _print_changes(run: Run, console: Console) -> None:
    ranked = grouping.ranked_changes(run)
    lesser = [(standing, c) for standing, c in ranked if standing in ("reported", "outside")]
    for standing, change in ranked:
        if standing == "failing" or (standing != "accepted" and len(lesser) <= _FEW):
            console.print()
            _heading(console, change.kind, f"{change.target}  {change.output or ''}".strip(), "")
            _details(console, change_lines(change))
    if len(lesser) > _FEW:
        console.print()
        kinds: dict[tuple[str, str], list[Change]] = {}
        for standing, change in lesser:
            why = "logged metrics" if change.metric else ""
            why = "outside your profile" if standing == "outside" else why
            kinds.setdefault((change.kind, why), []).append(change)
        for (kind, why), changes in kinds.items():
            count = f"{len(changes)} ({why})" if why else str(len(changes))
            _heading(console, kind, count, some(change.target for change in changes))


def _print_gaps(run: Run, console: Console) -> None:
    found = gaps(run)
    serious = [gap for gap in found if gap.breaks_run]
    minor = [gap for gap in found if not gap.breaks_run and gap.kind != "no_target"]
    if found:
        console.print()
    for gap in serious + minor[:_FEW]:
        why = gap.why.strip() if gap.breaks_run else one_line(gap.why, 200)
        label = "not compared" if gap.kind == "not_compared" else "not checked"
        style = "bold yellow" if gap.breaks_run else "dim"
        text = printable(f"  {gap.what}: {why}").replace("\n", "\n" + " " * _INDENT)
        console.print(Text.assemble((label, style), text), soft_wrap=True)
    if len(minor) > _FEW:
        _line(console, f"The report lists {len(minor) - _FEW} more such gaps.", "dim")
    for upstream in run.upstreams:
        if names := [entry.name for entry in upstream.coverage if entry.level == "none"]:
            share = f"{len(names)} of its {len(upstream.coverage)} registered names have no target"
            _line(console, f"not checked  {upstream.name}: {share} ({some(names, 3)})", "dim")
    for name in dict.fromkeys(target.upstream for target in run.targets):
        steps = (target for target in run.targets if target.upstream == name)
        if paths := list(dict.fromkeys(path for step in steps for path in step.not_checked)):
            first, more = paths[0].partition(":")[0], len(paths) - 1
            rest = f"; the report lists {more} more" * bool(more)
            _line(console, f"not checked  in {name}'s steps: {first}{rest}", "dim")


def _heading(console: Console, label: str, name: str, rest: str) -> None:
    styled = (label, _STYLES.get(label, "bold yellow")), (name, "bold"), (rest, "")
    parts = [Text(printable(text).replace("\n", " "), style) for text, style in styled if text]
    console.print(Text("  ").join(parts), soft_wrap=True)


def _details(console: Console, lines: Iterable[str]) -> None:
    for line in lines:
        if console.is_terminal:
            console.print(Padding(Text(one_line(line)), (0, 0, 0, _INDENT), expand=False))
        else:
            # A log is searched with grep, so a sentence stays on one line.
            _line(console, " " * _INDENT + one_line(line))


def _line(console: Console, text: str, style: str = "") -> None:
    if text:
        console.print(Text(printable(text), style), soft_wrap=True)

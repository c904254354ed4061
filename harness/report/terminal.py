"""The summary that ends a run: the verdict and the worst causes, on one screen."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from rlparity.model.run import Run
from rlparity.report import grouping, own_runs, sentences
from rlparity.report.verdict import extent, gaps, subject, verdict
from rlparity.report.wording import counted, one_line, printable, some

Lines = list[Text | Padding]
_STYLES = {
    "wrong": "bold red",
    "regressed": "bold red",
    "failing": "bold red",
    "fixed": "bold green",
    "passing": "bold green",
    "note": "cyan",
    "added": "cyan",
}
MOST_LINES = 60
_FOR_GAPS = 16
_FEW = 3
_INDENT = 7
_BLANK = Text()


@dataclass(frozen=True)
class _Item:
    """A cause or a change, at three lengths."""

    kind: str
    fails: bool
    full: Lines
    brief: Lines
    shortest: Lines


def print_summary(run: Run, console: Console, out_dir: Path | None, full: bool = False) -> None:
    """`out_dir` is where the reports were written; None if they could not be."""
    screen = _Screen(console)
    items = list(screen.changes(run) if run.command == "upgrade" else screen.causes(run, out_dir))
    if run.runs:
        for line in _preflight(run, items, out_dir, full):
            console.print(line, soft_wrap=isinstance(line, Text))
        return
    unchecked, end = list(_gap_lines(run, full)), list(_last_lines(run, out_dir))
    if not full and screen.height(unchecked) > _FOR_GAPS:
        kept = screen.first_of([[each] for each in unchecked], _FOR_GAPS - 1) or [unchecked[:1]]
        more = _plain(f"{len(unchecked) - len(kept)} more: see the report, or add --full.", "dim")
        unchecked = [*_joined(kept), more]
    if run.upstreams and any(each.script for each in run.failing_findings()):
        hint = "Where the upstream is not installed, use `uv run SCRIPT` or `rlparity replay ID`."
        end.insert(0, _plain(hint, "dim"))
    end = [*[_BLANK] * bool(unchecked), *unchecked, _BLANK, *end]
    listed = _joined(each.full for each in items)
    if not full:
        listed = screen.fitted(items, MOST_LINES - screen.height(end))
    for line in [*listed, *end]:
        console.print(line, soft_wrap=isinstance(line, Text))


def _preflight(run: Run, items: list[_Item], out_dir: Path | None, full: bool) -> Lines:
    """What was understood, the verdict, the problems, and what was not checked."""
    lines: Lines = []
    for own in run.runs:
        lines.append(_plain(own_runs.heading(run, own), "bold"))
        lines += [_plain(f"  {k:<12} {one_line(text)}") for k, text in own_runs.rows(own).items()]
    result = verdict(run)
    lines += [_BLANK, _plain(result.sentence, _STYLES.get(result.state, "bold yellow"))]
    lines += _joined(each.full if full else each.brief for each in items if each.fails or full)
    rest: Lines = [_plain(each, "yellow") for each in own_runs.no_effect_lines(run)]
    if lesser := Counter(each.kind for each in items if not (each.fails or full)):
        kinds = ", ".join(f"{count} {kind}" for kind, count in lesser.items())
        rest.append(_plain(f"Not failing the run: {kinds}. See the report, or add --full.", "dim"))
    rest += _gap_lines(run, full)
    report = f"Report: {out_dir / 'report.html'}; " if out_dir else ""
    rest.append(_plain(f"{report}{subject(run)}; seed {run.seed}"))
    return [*lines, *[_BLANK] * any(each.fails or full for each in items), *rest]


@dataclass(frozen=True)
class _Screen:
    console: Console

    def height(self, lines: Lines) -> int:
        if not self.console.is_terminal:
            return sum(1 + str(getattr(each, "plain", "")).count("\n") for each in lines)
        return sum(max(len(self.console.render_lines(each)), 1) for each in lines)

    def first_of(self, blocks: Sequence[Lines], room: int) -> list[Lines]:
        for index, block in enumerate(blocks):
            if (room := room - self.height(block)) < 0:
                return list(blocks[:index])
        return list(blocks)

    def fitted(self, items: list[_Item], room: int) -> Lines:
        """All that matters in full if it fits; else the worst in brief, and a count of the rest."""
        for in_full in (lambda item: item.kind != "note"), (lambda item: item.fails):
            long, short = (
                [each for each in items if in_full(each) is wanted] for wanted in (True, False)
            )
            lines = _joined(
                [*(e.full for e in long), [_BLANK] * bool(short), *(e.shortest for e in short)]
            )
            if self.height(lines) <= room:
                return lines
        blocks = [each.brief if each.fails else each.shortest for each in items]
        shown = self.first_of(blocks, room - 3)
        if not (rest := items[len(shown) :]):
            return _joined(shown)
        kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(e.kind for e in rest).items())
        return [
            *_joined(shown),
            _BLANK,
            _plain(f"{len(rest)} more ({kinds}): see the report, or add --full."),
        ]

    def causes(self, run: Run, out_dir: Path | None) -> Iterator[_Item]:
        names = grouping.finding_names(run)
        for group in (g for g in grouping.group_findings(run) if g.standing != "accepted"):
            first, lines = group.first, sentences.group_lines(group, run)
            name, place = f"{first.target}  {first.output}", sentences.group_place(group)
            head: Lines = [_BLANK, _heading(first.severity, name, place)]
            full = [*head, *self.details(lines)]
            if first.script and out_dir is not None:
                script = out_dir / "repro" / f"{names[first.id, first.version]}.py"
                full.append(_plain(f"{'':{_INDENT}}Reproduce: python {shlex.quote(str(script))}"))
            brief = [*head, *self.details(sentences.brief_lines(group, run))]
            yield _Item(
                first.severity, group.standing == "failing", full, brief, [_in_one_line(group)]
            )

    def changes(self, run: Run) -> Iterator[_Item]:
        for group in (each for each in grouping.group_changes(run) if each.standing != "accepted"):
            first, lines = group.changes[0], sentences.change_group_lines(group, run)
            name = f"{first.target}  {first.output or ''}".strip()
            full = [_BLANK, _heading(first.kind, name, ""), *self.details(lines)]
            why = "outside your profile" if group.standing == "outside" else "logged" * first.metric
            shortest = _heading(first.kind, name, f"({why})" * bool(why))
            yield _Item(first.kind, group.standing == "failing", full, full, [shortest])

    def details(self, lines: Iterable[str]) -> Lines:
        if self.console.is_terminal:
            return [Padding(Text(one_line(x)), (0, 0, 0, _INDENT), expand=False) for x in lines]
        # A log is searched with grep, so a sentence stays on one line.
        return [_plain(" " * _INDENT + one_line(each)) for each in lines]


def _in_one_line(group: grouping.FindingGroup) -> Text:
    first = group.first
    targets = {finding.target for finding in group.findings}
    where = f"{first.target}  {some((each.output for each in group.findings), 2)}"
    if len(targets) > 1:
        owners = some(grouping.owner(each.target) for each in group.findings)
        where = f"{owners}, {counted(len(targets), 'target')}"
    outside = " (outside your profile)" if group.standing == "outside" else ""
    said = group.headline if first.diagnosis or len(group.findings) > 1 else first.summary
    return _heading(first.severity, where + outside, one_line(said, 200))


def _last_lines(run: Run, out_dir: Path | None) -> Iterator[Text | Padding]:
    yield from (_plain(sentences.batch_text(batch)) for batch in run.batches)
    if run.stale:
        yield _plain(f"Stale, accepted but no longer found: {some(run.stale, 8)}", "yellow")
    result = verdict(run)
    yield from map(_plain, filter(None, [extent(run), sentences.tally(run)]))
    yield _plain(result.sentence, _STYLES.get(result.state, "bold yellow"))
    yield _plain(f"{subject(run)}; seed {run.seed}".removeprefix("; "))
    if out_dir is not None:
        yield _plain(f"Report: {out_dir / 'report.html'}")


def _gap_lines(run: Run, full: bool) -> Iterator[Text | Padding]:
    found = gaps(run)
    serious = [gap for gap in found if gap.breaks_run]
    minor = [gap for gap in found if not gap.breaks_run and gap.kind != "no_target"]
    for gap in serious + minor:
        why = gap.why.strip() if gap.breaks_run else one_line(gap.why, 400 if run.runs else 200)
        label = "not compared" if gap.kind == "not_compared" else "not checked"
        style = "bold yellow" if gap.breaks_run else "dim"
        text = printable(f"  {gap.what}: {why}").replace("\n", "\n" + " " * _INDENT)
        yield Text.assemble((label, style), text)
    lasting = list(_lasting_gaps(run))
    if len(lasting) > _FEW and not full:
        count = sum(gap.count for gap in found if gap.kind == "no_target")
        lasting = [f"{count} registered names, settings and paths; the report lists them"]
    yield from (_plain(f"not checked  {each}", "dim") for each in lasting)


def _lasting_gaps(run: Run) -> Iterator[str]:
    """They are the same in every run."""
    for upstream in run.upstreams:
        if names := [entry.name for entry in upstream.coverage if entry.level == "none"]:
            share = f"{len(names)} of its {len(upstream.coverage)} registered names have no target"
            yield f"{upstream.name}: {share} ({some(names, 3)})"
        if names := [entry.name for entry in upstream.settings if entry.level == "none"]:
            share = (
                f"{len(names)} of its {len(upstream.settings)} settings and paths are not varied"
            )
            yield f"{upstream.name}: {share} ({some(names, 2)})"
    for target in (each for each in run.targets if not each.is_step):
        yield from (f"{target.id} on {path}" for path in target.not_checked)
    for name in dict.fromkeys(target.upstream for target in run.targets):
        steps = (target for target in run.targets if target.upstream == name and target.is_step)
        if paths := list(dict.fromkeys(path for step in steps for path in step.not_checked)):
            first, more = paths[0].partition(":")[0], len(paths) - 1
            yield f"in {name}'s steps: {first}" + f"; the report lists {more} more" * bool(more)


def _heading(label: str, name: str, rest: str) -> Text:
    styled = (label, _STYLES.get(label, "bold yellow")), (name, "bold"), (rest, "")
    parts = [Text(printable(text).replace("\n", " "), style) for text, style in styled if text]
    return Text("  ").join(parts)


def _plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _joined(blocks: Iterable[Lines]) -> Lines:
    return [line for block in blocks for line in block]

"""A summary in GitHub's Markdown, for a pull request or a job summary."""

import re

from rlparity.model.run import Run
from rlparity.model.training_run import TrainingRun
from rlparity.report import own_runs
from rlparity.report.grouping import (
    ChangeGroup,
    FindingGroup,
    Standing,
    group_changes,
    group_findings,
)
from rlparity.report.sentences import (
    batch_text,
    change_group_lines,
    group_lines,
    group_place,
    tally,
)
from rlparity.report.verdict import extent, gaps, subject, verdict
from rlparity.report.wording import one_line, some

_SECTION_BYTES = 11_000
"""Five full sections stay under GitHub's limit of 65,536 characters for a comment."""
_FOLDED: dict[Standing, str] = {
    "reported": "Reported, not failing the run",
    "outside": "Outside your profile",
    "accepted": "Accepted",
}
_CODE = re.compile(r"`([^`]+)`")


def render(run: Run) -> str:
    if run.command == "upgrade":
        items = [(group.standing, _change(group, run)) for group in group_changes(run)]
    else:
        items = [(group.standing, _group(group, run)) for group in group_findings(run)]
    blocks = [
        f"## rlparity {'preflight' if run.runs else run.command}: {as_text(subject(run))}",
        *([_capped([_own_run(run, own) for own in run.runs], _SECTION_BYTES)] if run.runs else []),
        f"**{verdict(run).sentence}** {tally(run)}".strip(),
        f"{extent(run)} Seed {run.seed}.",
    ]
    found = [(gap.breaks_run, f"- {as_text(gap.what)}: {as_text(gap.why)}") for gap in gaps(run)]
    if serious := [line for breaks_run, line in found if breaks_run]:
        blocks += ["### Not checked", _capped(serious, _SECTION_BYTES // 2)]
    if failing := [item for standing, item in items if standing == "failing"]:
        blocks += ["### Failing", _capped(failing, 2 * _SECTION_BYTES)]
    blocks += map(as_text, own_runs.no_effect_lines(run))
    for folded, title in _FOLDED.items():
        blocks += _details(title, [item for standing, item in items if standing == folded])
    blocks += _details("Gaps in what was covered", [line for broke, line in found if not broke])
    if run.stale:
        stale = some(map(as_code, run.stale), 10)
        blocks.append(f"Stale, accepted but no longer found: {stale}.")
    blocks += _details("Your batches", [f"- {as_text(batch_text(each))}" for each in run.batches])
    return "\n\n".join(blocks) + "\n"


def _own_run(run: Run, own: TrainingRun) -> str:
    lines = [f"{label}: {text}" for label, text in own_runs.rows(own).items()]
    return _item(f"- {as_text(own_runs.heading(run, own))}", lines)


def _group(group: FindingGroup, run: Run) -> str:
    first = group.first
    head = f"- **{first.severity}** {as_code(first.target)} {as_code(first.output)}"
    if group.standing == "failing":
        return _item(f"{head} {as_text(group_place(group))}", group_lines(group, run))
    others = f" and {len(group.findings) - 1} more" if len(group.findings) > 1 else ""
    return f"{head}{others}: {as_text(group.headline)}"


def _change(group: ChangeGroup, run: Run) -> str:
    change = group.changes[0]
    head = f"- **{change.kind}** {as_code(change.target)}"
    head += f" {as_code(change.output)}" if change.output else ""
    if group.standing == "failing":
        return _item(head, change_group_lines(group, run))
    others = f" and {len(group.changes) - 1} more" if len(group.changes) > 1 else ""
    return f"{head}{others}: {as_text(change.summary)}"


def _item(head: str, lines: list[str]) -> str:
    return "\n".join([head, *(f"  - {as_text(line)}" for line in lines)])


def _details(title: str, items: list[str]) -> list[str]:
    if not items:
        return []
    body = _capped(items, _SECTION_BYTES // 2)
    return [f"<details><summary>{title} ({len(items)})</summary>", body, "</details>"]


def _capped(items: list[str], budget: int) -> str:
    for index, item in enumerate(items):
        budget -= len(item.encode()) + 1
        if budget < 0:
            return "\n".join([*items[:index], f"- and {len(items) - index} more in report.html"])
    return "\n".join(items)


def as_text(text: str) -> str:
    """Nothing in it becomes markup, a link or a mention, except that `code` stays code."""
    line = one_line(text, 600)
    pieces = [line] if "``" in line else _CODE.split(line)
    escaped = "".join(as_code(p) if index % 2 else _escaped(p) for index, p in enumerate(pieces))
    return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", escaped)


def _escaped(text: str) -> str:
    # GitHub links addresses and mentions even when they are escaped, but not inside code.
    pieces = re.split(r"(\S*(?:@|://|www\.|#\d)\S*)", text)
    return "".join(
        f" {as_code(piece)} " if index % 2 else re.sub(r"([\\`*_\[\]<>&|~$#!])", r"\\\1", piece)
        for index, piece in enumerate(pieces)
    )


def as_code(text: str) -> str:
    line = one_line(text, 300)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"

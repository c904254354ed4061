"""Findings and changes as sentences, for the formats that are plain text."""

from collections import Counter

from rlparity.model.checks import SEVERITIES
from rlparity.model.findings import Change, Finding
from rlparity.model.run import PROFILE_CLIP, BatchProfile, Run
from rlparity.report.grouping import FindingGroup, owner
from rlparity.report.wording import counted, impact_text, settings_text, some, stage_text


def group_place(group: FindingGroup) -> str:
    first = group.first
    if first.version == "local":
        return f"({first.location})" if first.location else ""
    release = f"{owner(first.target)} {first.version}".strip()
    return f"({release}, {first.location})" if first.location else f"({release})"


def finding_lines(finding: Finding) -> list[str]:
    lines = [finding.diagnosis, finding.summary, stage_text(finding.stage), finding.known]
    if finding.settings:
        others = some((settings_text(each) for each in finding.also_with), 2)
        also = f" (also with {others})" if others else ""
        lines.append(f"Needs {settings_text(finding.settings)}{also}.")
    lines += map(impact_text, finding.impacts)
    return [line for line in lines + _standing_lines(finding) if line]


def group_lines(group: FindingGroup) -> list[str]:
    first, *others = group.findings
    lines = finding_lines(first)
    if others:
        names = some((_told_apart(other, first) for other in others), 6)
        lines.append(f"{'The same cause' if first.diagnosis else 'Alike'} in {names}.")
    return [*lines, f"Fails {', '.join(first.checks)}. Id: {first.id}"]


def change_lines(change: Change) -> list[str]:
    lines = [change.summary]
    if change.settings:
        lines.append(f"Needs {settings_text(change.settings)}.")
    if change.impact:
        lines.append(impact_text(change.impact))
    if change.restored_by:
        lines.append(f"To restore the old numbers, set {settings_text(change.restored_by)}.")
    return [*lines, *_standing_lines(change), f"Id: {change.id}"]


def tally(run: Run) -> str:
    """The findings by severity, or the changes by kind. Empty if there are none."""
    items: list[Finding] | list[Change]
    if run.command == "upgrade":
        items, noun = run.changes, "change"
        kinds = Counter[str](change.kind for change in run.changes).most_common()
    else:
        items, noun = run.findings, "finding"
        kinds = [(s, sum(each.severity == s for each in run.findings)) for s in SEVERITIES]
    if not items:
        return ""
    listed = ", ".join(
        counted(count, kind) if kind == "note" else f"{count} {kind}"
        for kind, count in kinds
        if count
    )
    accepted = sum(item.accepted for item in items)
    outside = sum(item.in_profile is False and not item.accepted for item in items)
    return (
        f"{counted(len(items), noun)}: {listed}"
        + (f"; {accepted} accepted" if accepted else "")
        + (f"; {outside} outside your profile" if outside else "")
        + "."
    )


def batch_text(batch: BatchProfile) -> str:
    parts = [f"{batch.rows}×{batch.width}", f"{batch.padding_share:.0%} padding"]
    if batch.clipped_share is not None:
        parts.append(f"{batch.clipped_share:.1%} of tokens clipped at ±{PROFILE_CLIP}")
    if batch.log_ratio_quantiles:
        quantiles = " ".join(f"{name} {x:.3g}" for name, x in batch.log_ratio_quantiles.items())
        parts.append(f"log-ratios {quantiles}")
    if batch.effective_sample_share is not None:
        parts.append(f"effective sample size {batch.effective_sample_share:.1%}")
    text = f"Batch {batch.name}: {', '.join(parts)}."
    if renamed := [f"{key} as {name}" for name, key in batch.fields.items() if key != name]:
        text += f" Read {', '.join(renamed)}."
    if batch.ignored:
        text += f" Ignored {some(batch.ignored)}."
    if held := [f"{counted(n, 'masked slot')} of {k}" for k, n in batch.non_finite_filler.items()]:
        text += (
            f" NaN or infinity in {', '.join(held)} was checked as 0;"
            " a target that fails `poison` would let it through."
        )
    if batch.ran or batch.not_run:
        total = counted(len(batch.ran) + len(batch.not_run), "target")
        text += f" {len(batch.ran):,} of {total} ran on it."
    return text


def _standing_lines(item: Finding | Change) -> list[str]:
    lines = ["Your profile does not reach it."] if item.in_profile is False else []
    if item.acceptance:
        lines.append(f"Accepted: {item.acceptance}" if item.accepted else item.acceptance)
    return lines


def _told_apart(finding: Finding, first: Finding) -> str:
    if finding.output != first.output:
        return f"{finding.target} {finding.output}"
    if finding.target == first.target and finding.settings:
        return f"{finding.target} with {settings_text(finding.settings)}"
    return finding.target

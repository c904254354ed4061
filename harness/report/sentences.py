"""Findings and changes as sentences, for the formats that are plain text."""

from collections import Counter
from dataclasses import replace

from rlparity.model.checks import SEVERITIES
from rlparity.model.findings import Change, Finding, Remedy
from rlparity.model.run import PROFILE_CLIP, BatchProfile, Run
from rlparity.model.targets import USER_VERSION
from rlparity.report.grouping import ChangeGroup, FindingGroup, owner
from rlparity.report.own_runs import override_text
from rlparity.report.wording import (
    counted,
    effect_text,
    impact_text,
    line_place,
    line_text,
    settings_text,
    some,
    stage_text,
)


def group_place(group: FindingGroup) -> str:
    first = group.first
    if first.version == USER_VERSION:
        return f"({first.location})" if first.location else ""
    release = f"{owner(first.target)} {first.version}".strip()
    return f"({release}, {first.location})" if first.location and not first.line else f"({release})"


def only_with(finding: Finding) -> str:
    """Against the framework's own defaults."""
    if not (required := finding.requires or finding.settings):
        return ""
    others = some((settings_text(each) for each in finding.also_with), 2)
    return f"Only with {settings_text(required)}{f' (or {others})' * bool(others)}."


def where_text(finding: Finding) -> str:
    if finding.line:
        inner = f"; through {line_text(finding.inner_line)}" if finding.inner_line else ""
        return f"{stage_text(finding.stage)} At {line_text(finding.line)}{inner}".strip()
    if finding.tied_lines:
        return f"Changing any of {some(map(line_place, finding.tied_lines))} restores parity."
    return stage_text(finding.stage)


def size_text(finding: Finding) -> str:
    if finding.impact:
        return f"{impact_text(finding.impact)} {effect_text(finding.impact)}".strip()
    has_a_reason = finding.unmeasured and finding.severity != "note"
    return f"No size: {finding.unmeasured}." if has_a_reason else ""


def cure_text(finding: Finding, patch_is: str = "in the report") -> str:
    remedy = finding.remedy
    settings = settings_text(remedy.settings or {})
    if any(type(value) in (int, float) for value in (remedy.settings or {}).values()):
        settings = (
            f"{', '.join(remedy.settings or {})} to suit your run (it was tried with {settings})"
        )
    # The same mistake may be written again in the branch that another setting takes.
    reach = " (its other settings may need one of their own)" if finding.also_with else ""
    ways = [
        settings and f"set {settings}",
        remedy.version and f"upgrade to {remedy.version}",
        remedy.patch and f"apply the patch {patch_is}{reach}",
    ]
    if any(ways):
        return f"Cure: {', or '.join(way for way in ways if isinstance(way, str) and way)}."
    return "No cure was found among the settings, releases and patches that could be tried."


def others_text(group: FindingGroup) -> str:
    first, *others = group.findings
    names = some((_told_apart(other, first) for other in others), 6)
    is_one_cause = (first.diagnosis or first.line) and not group.is_folded
    return f"{'The same cause' if is_one_cause else 'Alike'} in {names}." if others else ""


def own_cure_text(group: FindingGroup, run: Run) -> str | None:
    """In a preflight: the override to paste, in the place of the target's settings."""
    override = override_text(run, [each.id for each in group.findings])
    return override and f"Cure, confirmed by running with it; {override}"


def finding_lines(
    finding: Finding, patch_is: str = "in the report", cure: str | None = None
) -> list[str]:
    lines = [finding.diagnosis, finding.summary, where_text(finding), finding.known]
    lines += [only_with(finding), size_text(finding), *map(impact_text, finding.impacts)]
    if finding.graded:
        lines.append(f"Graded {finding.severity}, because {finding.graded}.")
    if finding.severity != "note" and (finding.impact or finding.unmeasured):
        lines.append(cure or cure_text(finding, patch_is))
    return [line for line in lines + _standing_lines(finding) if line]


def group_lines(group: FindingGroup, run: Run) -> list[str]:
    first = group.first
    ids = f"Fails {', '.join(first.checks)}. Id: {first.id}"
    ids += f" (all of them: {group.id})" * (len(group.findings) > 1)
    lines = finding_lines(first, cure=own_cure_text(group, run))
    return list(filter(None, [*lines, others_text(group), ids]))


def brief_lines(group: FindingGroup, run: Run) -> list[str]:
    """What, where, how much and what to do."""
    first, others = group.first, len(group.findings) - 1
    more = f"With {counted(others, 'more finding')}." * bool(others)
    cure = cure_text(first) if first.remedy != Remedy() else "No cure was found."
    own = own_cure_text(group, run)
    last = " ".join(filter(None, [only_with(first), "" if own else cure, more, f"Id: {group.id}"]))
    where = where_text(replace(first, inner_line=None))
    lapsed = first.acceptance if not first.accepted else None
    size = " ".join(filter(None, [size_text(group.largest), first.known if run.runs else ""]))
    return list(filter(None, [group.headline, where, size, lapsed, last, own]))


def change_lines(change: Change) -> list[str]:
    lines = [change.summary]
    if change.settings:
        lines.append(f"Only with {settings_text(change.settings)}.")
    if change.impact:
        lines.append(impact_text(change.impact))
    if change.restored_by:
        lines.append(f"To restore the old numbers, set {settings_text(change.restored_by)}.")
    return [*lines, *_standing_lines(change), f"Id: {change.id}"]


def change_group_lines(group: ChangeGroup, run: Run) -> list[str]:
    first, *others = group.changes
    names = some((_change_name(each, first) for each in others), 4)
    lines = [*change_lines(first), *[f"It also shows {names}."] * bool(others)]
    return [*lines, *filter(None, [restoring_text(group, run)])]


def restoring_text(group: ChangeGroup, run: Run) -> str | None:
    override = override_text(run, [each.id for each in group.changes])
    return override and f"To keep the old gradients, {override}"


def _change_name(change: Change, first: Change) -> str:
    """What tells it from another change of the same target."""
    parts = [f"in {change.output}"] * (change.output != first.output)
    parts += [f"with {settings_text(change.settings)}"] * bool(change.settings)
    check = change.witness.check if change.witness else "value"
    return " ".join(parts) or f"under `{check}`"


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

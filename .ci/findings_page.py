"""Fills in the facts of docs/findings.md: `python .ci/findings_page.py RESULT.json`."""

import sys
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rlparity.model.findings import Finding
from rlparity.model.run import Run
from rlparity.report.grouping import FindingGroup, group_findings, owner
from rlparity.report.json_file import load
from rlparity.report.wording import line_place, settings_text, some

PAGE = Path(__file__).parents[1] / "docs/findings.md"
JUDGEMENTS = tomllib.loads(Path(__file__).with_name("judgements.toml").read_text("utf-8"))
"""By the id of any finding of a cause."""


def table(heads: str, rows: Iterable[Sequence[object]]) -> str:
    lines = [heads.split(", "), ["---"] * len(heads.split(", ")), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def counts(run: Run, groups: list[FindingGroup]) -> Iterator[Sequence[object]]:
    for upstream in run.upstreams:
        targets = [each for each in run.targets if each.upstream == upstream.name]
        covered = sum(each.level != "none" for each in upstream.coverage)
        severities = [f.severity for f in run.findings if owner(f.target) == upstream.name]
        causes = [each for each in groups if owner(each.first.target) == upstream.name]
        yield [
            f"{upstream.name} {upstream.version}",
            len(targets),
            f"{covered} of {len(upstream.coverage)}",
            len(causes),
            *map(severities.count, ("wrong", "fragile", "note")),
        ]


def cause(group: FindingGroup) -> Sequence[object]:
    first = group.first
    judged = [JUDGEMENTS[each.id] for each in group.findings if each.id in JUDGEMENTS]
    said = " ".join(f"{e['says']} {e.get('tracker', '')}".strip() for e in judged)
    return [
        some((f"`{each.target}`" for each in group.findings), 2),
        said or f"{group.headline} Not judged yet.",
        f"`{line_place(group.line)}`" if group.line else first.stage or f"`{first.location}`",
        f"`{settings_text(first.requires)}`" if first.requires else "the defaults",
        size(group.largest),
        cure(first),
    ]


def size(finding: Finding) -> str:
    if (impact := finding.impact) is None:
        return finding.unmeasured or ""
    often = f"{impact.shows_on} of {impact.batches}"
    if impact.gradient_norm_ratio is None or impact.gradient_cosine is None:
        return often
    return f"{often}: ×{impact.gradient_norm_ratio:.3g}, cosine {impact.gradient_cosine:.3f}"


def cure(finding: Finding) -> str:
    settings = f"`{settings_text(finding.remedy.settings)}`" if finding.remedy.settings else ""
    return "; ".join(filter(None, [settings, finding.remedy.patch and "a patch"])) or "none found"


def main(result: str) -> None:
    run = load(result)
    run = replace(run, findings=[replace(each, accepted=False) for each in run.findings])
    groups = [each for each in group_findings(run) if each.first.severity == "wrong"]
    steps = {each.id for each in run.targets if each.is_step}
    of_functions = [each for each in groups if each.first.target not in steps]
    heads = "targets, fault, where, only with, occurs and size, cure"
    located = sum(each.line is not None for each in of_functions)
    blocks = {
        "counts": table(
            "upstream, targets, registered names with a target, `wrong` causes, "
            "`wrong` findings, `fragile`, notes",
            counts(run, groups),
        )
        + f"\n\nOf the {len(of_functions)} `wrong` causes in functions, {located} have a line.",
        "functions": table(heads, map(cause, of_functions)),
        "steps": table(heads, (cause(each) for each in groups if each not in of_functions)),
    }
    text = PAGE.read_text("utf-8")
    for name, block in blocks.items():
        before, _, rest = text.partition(start := f"<!-- {name} -->\n")
        text = f"{before}{start}\n{block}\n\n{rest[rest.index('<!-- end -->') :]}"
    PAGE.write_text(text, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])

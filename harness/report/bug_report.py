"""A cause as a bug report, in Markdown, to paste into the upstream's tracker."""

import re

from rlparity.model.findings import Finding
from rlparity.model.run import Run
from rlparity.model.targets import USER_VERSION
from rlparity.report.grouping import FindingGroup, owner
from rlparity.report.markdown import as_code, as_text
from rlparity.report.sentences import cure_text, only_with, others_text, size_text
from rlparity.report.wording import line_place, printable, stage_text


def render(group: FindingGroup, run: Run) -> str:
    first, line = group.first, group.first.line
    version = "" if first.version == USER_VERSION else f" {first.version}"
    name = first.target.partition("/")[2] or first.target
    blocks = [f"# {as_text(f'{owner(first.target)}{version}, {name}: {group.headline}')}"]
    if line:
        blocks += [f"At {as_code(line_place(line))}:", _fenced(line.code, "python")]
    elif first.location:
        blocks.append(f"In {as_code(first.location)}. {stage_text(first.stage)}".strip())
    blocks += map(as_text, filter(None, [only_with(first), others_text(group)]))
    blocks += ["## What happens", as_text(first.summary), *_expected(first)]
    if size := size_text(group.largest):
        blocks += ["## How much it matters", as_text(size)]
    blocks += ["## Cure", as_text(cure_text(first, "below").removeprefix("Cure: "))]
    blocks += [_fenced(first.remedy.patch, "diff")] if first.remedy.patch else []
    blocks += ["## To reproduce", _fenced(first.script, "python")] if first.script else []
    tools = ", ".join(f"{k} {v}" for k, v in run.tools.items() if k != "hypothesis")
    where = "" if "device" in run.tools else " on a CPU"
    return "\n\n".join([*blocks, as_text(f"Found{where} with {tools or 'rlparity'}.")]) + "\n"


def _expected(finding: Finding) -> list[str]:
    claim = finding.claim
    if not (claim and claim.formula):
        return []
    source = "; ".join(filter(None, [claim.paper, claim.basis]))
    return ["## Expected", as_code(claim.formula), *[as_text(f"Source: {source}.")] * bool(source)]


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text).removesuffix(chr(10))}\n{fence}"

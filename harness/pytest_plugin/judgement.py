"""From a target's run to the outcome of a test, and the text of a failure."""

import os
import shlex
from dataclasses import dataclass, field
from typing import Literal

from rlparity.model.findings import Finding
from rlparity.model.run import Run
from rlparity.model.witness import Array, Witness
from rlparity.pytest_plugin.state import State
from rlparity.report.sentences import finding_lines
from rlparity.report.wording import number, one_line, printable

LONGEST_LINE = 400


@dataclass(frozen=True)
class Judgement:
    outcome: Literal["pass", "fail", "known", "skip"]
    """ "known" fails the check and not the run: it is accepted, or milder than `fail_on`."""
    text: str = ""
    findings: list[Finding] = field(default_factory=list)


def judge(run: Run, check: str | None = None) -> Judgement:
    """Of one check, or of them all."""
    results = [result for result in run.results if check in (None, result.check)]
    if error := next((result for result in results if result.outcome == "error"), None):
        return Judgement("fail", one_line(f"{error.target} was not checked: {error.reason}"))
    if failing := [f for f in run.failing_findings() if check is None or check in f.checks]:
        return Judgement("fail", "\n\n".join(map(_finding_text, failing)), failing)
    outcomes = {result.outcome for result in results}
    if "fail" in outcomes:
        lesser = [f for f in run.findings if check is None or check in f.checks]
        return Judgement("known", " ".join(map(_standing, lesser)))
    if "pass" in outcomes:
        return Judgement("pass")
    result = results[0]
    word = "does not apply" if result.outcome == "not_applicable" else "not checked"
    return Judgement("skip", one_line(f"{word}: {result.reason}"))


def _standing(finding: Finding) -> str:
    if finding.accepted:
        return one_line(f"accepted: {finding.acceptance} ({finding.id})")
    return one_line(f"{finding.severity}: {finding.diagnosis or finding.summary}")


def _finding_text(finding: Finding) -> str:
    first, *rest = map(one_line, finding_lines(finding, "below"))
    lines = [f"{finding.severity}: {first}", *rest]
    if claim := finding.claim:
        stated = "; ".join(filter(None, [claim.reference, claim.basis]))
        lines += [one_line(f"Expected: {stated}")] if stated else []
    place = f"{finding.target}, output {finding.output}"
    lines.append(one_line(f"{place}, fails {', '.join(finding.checks)}. Id: {finding.id}"))
    lines += printable(finding.remedy.patch or "").splitlines()
    return "\n".join([*lines, *_witness_lines(finding.witness)])


def _witness_lines(witness: Witness) -> list[str]:
    lines, shown = [], None
    for exhibit in witness.exhibits:
        if (exhibit.batch, exhibit.split) == shown:
            continue
        shown = exhibit.batch, exhibit.split
        lines.append(one_line(f"Witness, {exhibit.label} ({witness.case.dtype}):"))
        fields = exhibit.batch | ({"micro-batches": exhibit.split[0]} if exhibit.split else {})
        lines += ["    " + one_line(f"{k} = {_array(x)}", LONGEST_LINE) for k, x in fields.items()]
    return lines


def _array(array: Array) -> str:
    return f"[{', '.join(map(_array, array))}]" if isinstance(array, list) else number(array)


def failure_text(state: State, run: Run, judgement: Judgement) -> str:
    """With the commands that show its findings again."""
    if not judgement.findings:
        return judgement.text
    cases = run.tools["cases"]
    if state.test is None:
        return f"{judgement.text}\n\nReplay: give assert_parity seed={run.seed}, cases={cases}"
    sources = [f"--rlparity-source={each}" for each in state.sources]
    file = os.path.relpath(state.test.path, state.start)
    command = ["pytest", f"{file}::{state.test.name}", f"--rlparity-seed={run.seed}"]
    command += [f"--rlparity-cases={cases}"] * (state.cases is not None)
    command += [f"--rlparity-fail-on={state.fail_on}"] * (state.fail_on is not None)
    commands = [[*command, *sources]]
    if state.out is not None:
        result = os.path.relpath(state.out / "result.json", state.start)
        sources = [f"--source={each}" for each in state.sources]
        # A finding has a script if its function can be loaded from the file.
        commands += [
            ["rlparity", "replay", finding.id, file, "--from", result, *sources]
            for finding in judgement.findings
            if finding.script
        ]
    return "\n".join([judgement.text, "", *(f"Replay: {shlex.join(each)}" for each in commands)])

"""How often the line is right on faults that the search for lines was not developed with."""

import re
from collections import Counter
from pathlib import Path

import pytest
from live import run_check

SOURCE = Path(__file__).with_name("held_out_losses.py").read_text(encoding="utf-8")
MARKED = re.compile(r"^( *)# right: (.+)\n.+$", re.MULTILINE)
FAULTY_LINES = {SOURCE.count("\n", 0, each.end()) + 1 for each in MARKED.finditer(SOURCE)}


def wrong_findings(folder, source):
    (folder / "losses.py").write_text(source, encoding="utf-8")
    run = run_check("losses.py", "--jobs", 2, cwd=folder)
    assert run.complete
    assert len(run.targets) == len(FAULTY_LINES) == 40
    return [each for each in run.findings if each.severity == "wrong"]


@pytest.mark.power
def test_each_marked_line_is_the_only_fault(tmp_path):
    assert [each.id for each in wrong_findings(tmp_path, MARKED.sub(r"\1\2", SOURCE))] == []


@pytest.mark.power
def test_few_lines_are_wrong(tmp_path):
    findings, counts = wrong_findings(tmp_path, SOURCE), Counter()
    for target in dict.fromkeys(each.target for each in findings):
        own = [each for each in findings if each.target == target]
        named = {each.line.number for each in own if each.line}
        outcome = "wrong line" if named - FAULTY_LINES else "right line" if named else "no line"
        tied = {line.number for each in own for line in each.tied_lines}
        facts = {
            "caught": True,
            outcome: True,
            "no line, but among the tied": not named and tied & FAULTY_LINES,
            "patch": any(each.remedy.patch for each in own),
            "diagnosis": any(each.diagnosis for each in own),
        }
        counts.update(name for name, holds in facts.items() if holds)
        print(target, [name for name, holds in facts.items() if holds], named, own[0].diagnosis)
    print(dict(counts))
    assert counts["wrong line"] <= 2

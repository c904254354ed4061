"""How often the line is right, on faults that the search was developed with and on others."""

import re
from collections import Counter
from pathlib import Path

import pytest
from live import run_check

pytestmark = pytest.mark.power
MARKED = re.compile(r"^( *)# right: (.+)\n.+$", re.MULTILINE)


@pytest.fixture(params=["marked_losses.py", "more_marked_losses.py", "held_out_losses.py"])
def source(request):
    return Path(__file__).with_name(request.param).read_text(encoding="utf-8")


def wrong_findings(folder, source):
    (folder / "losses.py").write_text(source, encoding="utf-8")
    run = run_check("losses.py", "--jobs", 2, cwd=folder)
    assert run.complete
    assert len(run.targets) == 40
    return [each for each in run.findings if each.severity == "wrong"]


def test_each_marked_line_is_the_only_fault(tmp_path, source):
    assert len(MARKED.findall(source)) == 40
    assert [each.id for each in wrong_findings(tmp_path, MARKED.sub(r"\1\2", source))] == []


def test_few_lines_are_wrong(tmp_path, source):
    faulty = {source.count("\n", 0, each.end()) + 1 for each in MARKED.finditer(source)}
    findings, counts = wrong_findings(tmp_path, source), Counter()
    for target in {each.target for each in findings}:
        own = [each for each in findings if each.target == target]
        named = {each.line.number for each in own if each.line}
        tied = {line.number for each in own for line in each.tied_lines}
        facts = {
            "wrong": True,
            "wrong line" if named - faulty else "right line" if named else "no line": True,
            "no line, but among the tied": not named and tied & faulty,
            "patch": any(each.remedy.patch for each in own),
            "diagnosis": any(each.diagnosis for each in own),
        }
        counts.update(name for name, holds in facts.items() if holds)
    print(dict(counts))
    assert counts["wrong line"] <= 2

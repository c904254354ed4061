"""The guide to one's own training step, run as a reader would."""

import pytest
from doc_examples import blocks, write_files
from live import run_cli, run_pytest
from script_runs import run_scripts

from rlparity.report.json_file import load

GUIDE = "docs/guides/own-step.md"
BROKEN = "losses.sum() / tokens", "losses.mean() / len(starts)"


def test_in_pytest_the_step_passes_until_it_is_broken(tmp_path):
    write_files(GUIDE, tmp_path)
    broken = (tmp_path / "test_step.py").read_text().replace(*BROKEN)
    asserted = "\n\ndef test_asserted():\n    rlparity.assert_parity(my_step)\n"
    (tmp_path / "test_broken.py").write_text(broken + asserted)
    tests = run_pytest(tmp_path, "--rlparity-cases=0")
    assert tests["test_step.my_step.gradient"] is None
    assert not any("failure" in (text or "") for name, text in tests.items() if "test_step" in name)
    assert "mean of means" in tests["test_broken.my_step.gradient"]
    assert "mean of means" in tests["test_broken.test_asserted"]


@pytest.mark.history
def test_the_command_line_prints_what_the_guide_shows_and_its_script_fails(tmp_path):
    write_files(GUIDE, tmp_path)
    file = tmp_path / "test_step.py"
    file.write_text(file.read_text().replace(*BROKEN))
    done = run_cli("check", file.name, "--cases=0", cwd=tmp_path)
    assert done.returncode == 1
    assert set(blocks(GUIDE, "text")[0].splitlines()) <= set(done.stdout.splitlines())
    finding = load(tmp_path / "reports/latest/result.json").failing_findings()[0]
    assert run_scripts([finding.script], cwd=tmp_path)[0].error.startswith("AssertionError")

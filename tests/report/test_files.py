from dataclasses import replace

import pytest
from sample_runs import finding, hostile_run, mixed_run, run_of

from rlparity.atomic import replace_text
from rlparity.report import html
from rlparity.report.files import write_reports
from rlparity.report.grouping import with_causes
from rlparity.report.json_file import load


def names(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize("run", [mixed_run(), hostile_run()], ids=["mixed", "hostile"])
def test_every_format_is_written(tmp_path, run):
    write_reports(run, tmp_path)
    files = {"report.html", "result.json", "junit.xml", "summary.md"}
    assert names(tmp_path) == {*files, "repro", "causes"}
    assert names(tmp_path / "repro") == {f"{each.id}.py" for each in run.findings}


def test_our_stale_scripts_go_and_the_users_files_stay(tmp_path):
    old, new = finding("a/old"), finding("a/new")
    write_reports(run_of([old]), tmp_path)
    (tmp_path / "repro/my_copy.py").write_text(old.script)
    (tmp_path / "repro/mine-abc123.py").write_text("print()")
    write_reports(run_of([new]), tmp_path)
    assert names(tmp_path / "repro") == {f"{new.id}.py", "my_copy.py", "mine-abc123.py"}


def test_two_versions_of_one_finding_keep_both_scripts(tmp_path):
    write_reports(run_of([finding(), replace(finding(), version="2.0")]), tmp_path)
    assert names(tmp_path / "repro") == {f"{v}-{finding().id}.py" for v in ("1.0", "2.0")}


def test_an_id_from_a_result_file_cannot_name_another_folder(tmp_path):
    write_reports(run_of([finding(id="../../outside")]), tmp_path / "out")
    assert [path.parent for path in tmp_path.rglob("*.py")] == [tmp_path / "out/repro"]


def test_the_results_are_kept_if_a_later_format_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(html, "render", lambda run: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_reports(mixed_run(), tmp_path)
    assert load(tmp_path / "result.json") == with_causes(mixed_run())


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(IsADirectoryError):
        replace_text(tmp_path / "report.html", "text")
    assert names(tmp_path) == {"report.html"}

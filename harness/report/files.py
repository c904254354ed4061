"""Writes every report of a run into one folder."""

import os
import re
from pathlib import Path

from rlparity.atomic import replace_text
from rlparity.model.findings import SCRIPT_FOLDERS
from rlparity.model.run import Run
from rlparity.report import bug_report, html, json_file, junit, markdown
from rlparity.report.grouping import finding_names, group_findings, with_causes

_OUR_NAME = re.compile(r".+-[0-9a-f]{6}\.py")
_OUR_MARK = b"Written by rlparity"


def write_reports(run: Run, out_dir: Path) -> None:
    """Raises OSError if the folder cannot be written."""
    run, out_dir = with_causes(run), Path(out_dir)
    # The JSON goes first: the other formats can be made again from it.
    replace_text(out_dir / "result.json", json_file.dumps(run))
    _write_scripts(run, out_dir / "repro")
    _write_bug_reports(run, out_dir / "causes")
    replace_text(out_dir / "junit.xml", junit.render(run))
    replace_text(out_dir / "summary.md", markdown.render(run))
    replace_text(out_dir / "report.html", html.render(run))


def _write_scripts(run: Run, folder: Path) -> None:
    names = finding_names(run)
    scripts = {f"{names[f.id, f.version]}.py": f.script for f in run.findings if f.script}
    for name, script in scripts.items():
        replace_text(folder / name, _anchored(script, folder))
    for path in folder.glob("*.py"):
        if path.name not in scripts and _is_ours(path):
            path.unlink(missing_ok=True)


def _write_bug_reports(run: Run, folder: Path) -> None:
    groups = {f"{each.id}.md": each for each in group_findings(run) if not each.is_folded}
    for name, group in groups.items():
        replace_text(folder / name, bug_report.render(group, run))
    for path in folder.glob(f"cause-{'[0-9a-f]' * 6}.md"):
        if path.name not in groups:
            path.unlink(missing_ok=True)


def _anchored(script: str, folder: Path) -> str:
    back = f"Path(__file__).resolve().parent / {os.path.relpath(Path.cwd(), folder.resolve())!a}"
    return script.replace(f"\n{SCRIPT_FOLDERS}", "\n" + SCRIPT_FOLDERS.replace("[", f"[{back}, "))


def _is_ours(path: Path) -> bool:
    return (
        bool(_OUR_NAME.fullmatch(path.name)) and path.is_file() and _OUR_MARK in path.read_bytes()
    )

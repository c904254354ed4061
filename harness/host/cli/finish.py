"""The end of a run: its files, its summary and its exit code."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from rlparity.host.documents import write_atomically
from rlparity.host.errors import UsageError
from rlparity.model.run import Run
from rlparity.redaction import redacted


def prepare_outputs(out: Path, json: Path | None = None) -> Path:
    """Refuse now what could not be written after the run. Returns the folder for workers' logs."""
    if json is not None and json.is_dir():
        raise UsageError(f"--json {json} is a folder; name a file.")
    logs = out / "logs"
    for folder in [out, logs, *([json.parent] if json and not _is_stream(json) else [])]:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise UsageError(f"Cannot write to the folder {folder}: {cause}.") from None
    return logs


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


def exit_code(run: Run, exit_zero: bool = False) -> int:
    missing = [each for each in run.upstreams if each.status == "unavailable"]
    errors = any(result.outcome == "error" for result in run.results)
    something_ran = run.targets or len(missing) < len(run.upstreams)
    excused = missing and all(each.optional for each in missing) and something_ran
    if run.problems or errors or ((missing or not run.complete) and not excused):
        return 3
    failing = run.failing_changes() if run.command == "upgrade" else run.failing_findings()
    return 1 if failing and not exit_zero else 0


def _never_idle(run: Run) -> Run:
    """A run that judged nothing does not pass, unless it is a shard or says what it lacks."""
    judged = any(result.outcome in ("pass", "fail") for result in run.results)
    compared = run.changes or any(each.cases for each in run.comparisons)
    if judged or compared or run.shard or not run.targets or not run.complete or exit_code(run):
        return run
    return replace(run, complete=False, problems=["No check ran on any target."])


def finish(
    run: Run, out: Path, json: Path | None = None, exit_zero: bool = False, full: bool = False
) -> int:
    """Write every report, print the summary and return the exit code."""
    from rlparity.report.files import write_reports
    from rlparity.report.grouping import with_causes
    from rlparity.report.json_file import dumps
    from rlparity.report.terminal import print_summary

    run, written = with_causes(_never_idle(run)), None
    try:
        if json is not None and _is_stream(json):
            with suppress(BrokenPipeError):
                json.write_text(redacted(dumps(run)), encoding="utf-8")
        elif json is not None:
            write_atomically(json, dumps(run))
        write_reports(run, out)
        written = out
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename or out}: {error.strerror}.") from None
    finally:
        print_summary(run, Console(), written, full)
    return exit_code(run, exit_zero)

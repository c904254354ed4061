"""Runs many repro scripts, each in a process of its own, at the cost of one import of torch."""

import ast
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Ending(NamedTuple):
    error: str | None
    """The exception's type and message. None if the script ran to its end, or exited with 0."""
    output: str
    used_rlparity: bool


def run_scripts(scripts, environment=None, cwd=None, **variables):
    """`cwd` is where rlparity ran, for scripts that need a user's files."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "scripts.json").write_text(json.dumps(scripts))
        done = subprocess.run(
            [environment.python if environment else sys.executable, "-P", __file__, folder],
            cwd=cwd or folder,
            env=(environment.variables() if environment else os.environ) | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        paths = [Path(folder, f"{index}.json") for index in range(len(scripts))]
        return [Ending(*json.loads(path.read_text())) for path in paths]


def _import_ahead(script):
    for statement in ast.walk(ast.parse(script)):
        text = ast.unparse(statement)
        if isinstance(statement, ast.Import | ast.ImportFrom) and "rlparity" not in text:
            with contextlib.suppress(Exception):  # the script itself will report it
                exec(text, {})


def _run(script):
    error = None
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            exec(compile(script.encode(), "script.py", "exec"), {"__name__": "__main__"})
        except SystemExit as stop:
            error = f"SystemExit: {stop.code}" if stop.code else None
        except Exception as raised:
            error = f"{type(raised).__name__}: {raised}"
    return error, output.getvalue(), "rlparity" in sys.modules


if __name__ == "__main__":
    listed = json.loads(Path(sys.argv[1], "scripts.json").read_text())
    for each in listed:
        _import_ahead(each)
    for number, each in enumerate(listed):
        if os.fork() == 0:
            Path(sys.argv[1], f"{number}.json").write_text(json.dumps(_run(each)))
            os._exit(0)
        os.wait()

"""The Python of a team's own environment. Nothing is ever installed or written there."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from rlparity.host.errors import Unavailable, UsageError

OLDEST = (3, 11)
_TIME_LIMIT = 60
_MARK = "rlparity-interpreter "
# It imports neither torch nor an upstream, and is valid in any Python 3.
_QUESTION = f"""
import sys
sys.path[:] = [each for each in sys.path if each]
import importlib.util, json
found = dict(version=sys.version_info[:3], path=sys.path)
found["torch"] = importlib.util.find_spec("torch") is not None
print("\\n{_MARK}" + json.dumps(found))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    path: list[str]
    """Its `sys.path`."""


def find_interpreter(given: str) -> Interpreter:
    """`given` is an executable, a name on PATH, or the folder of an environment."""
    path = Path(given).expanduser()
    if path.is_dir():
        path = path / "bin" / "python"
    executable = shutil.which(path.absolute()) or shutil.which(given)
    if executable is None:
        why = "is not executable" if path.exists() else "does not exist"
        raise UsageError(f"--python {given}: {path} {why}.")
    # Not resolved: a virtual environment's python is a link, and the link makes the environment.
    executable = os.path.abspath(executable)
    try:
        done = subprocess.run(
            [executable, "-B", "-c", _QUESTION],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIME_LIMIT,
        )
    except OSError as error:
        raise UsageError(f"--python {given} cannot be run: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{executable} gave no answer within {_TIME_LIMIT} s") from None
    answer = next((line for line in done.stdout.splitlines() if line.startswith(_MARK)), None)
    if answer is None:
        said = done.stderr.strip().rpartition("\n")[2][:200]
        raise UsageError(f"--python {given} is not a working Python 3. {said}".strip())
    found = json.loads(answer.removeprefix(_MARK))
    version = ".".join(map(str, found["version"]))
    if tuple(found["version"]) < OLDEST:
        needed = ".".join(map(str, OLDEST))
        raise Unavailable(f"{executable} is Python {version}; a worker needs {needed} or later")
    if not found["torch"]:
        raise Unavailable(f"torch is not installed for {executable}")
    return Interpreter(executable, version, found["path"])

"""What stamps a new result, and reading a stored one."""

import hashlib
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from rlparity.host.errors import UsageError
from rlparity.model.run import Run

DEFAULT_OUT = Path("reports/latest")
LATEST_RESULT = DEFAULT_OUT / "result.json"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def tool_versions(torch_version: str | None = None) -> dict[str, str]:
    return {
        "rlparity": version("rlparity"),
        "torch": torch_version or version("torch"),
        "hypothesis": version("hypothesis"),
        "python": platform.python_version(),
    }


def digest(*files: Path, besides: str = "") -> str:
    """Of what the files hold. One that does not exist counts as empty."""
    whole = hashlib.sha256(besides.encode(errors="backslashreplace"))
    for path in filter(Path.is_file, files):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:12]


def read_result(path: Path) -> Run:
    from rlparity.report.json_file import ResultFileError, load

    try:
        return load(path)
    except ResultFileError as error:
        raise UsageError(f"{error}.") from None

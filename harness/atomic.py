"""Writing a file so that a reader, or a run that is interrupted, sees the old text or the new."""

import os
import secrets
from pathlib import Path

from rlparity.redaction import redacted


def replace_text(path: Path, text: str) -> None:
    """Credentials are left out."""
    real = path.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    draft = real.with_name(f".{real.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.write(redacted(text))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)

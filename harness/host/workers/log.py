"""What a worker prints, copied to its log without credentials."""

import os
import re
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from rlparity.host.upstreams.environments import Environment
from rlparity.redaction import redacted

LONGEST_LINE = 2**20


def log_of(environment: Environment, logs: Path | None) -> Path | None:
    name = re.sub(r"[^\w.+]+", "-", environment.label).strip("-.")[-100:]
    return logs / f"{name}.log" if logs else None


def start_copying(descriptor: int, log: Path | None) -> threading.Thread:
    """The thread ends when every process has closed the pipe."""
    log = log or Path(os.devnull)
    thread = threading.Thread(target=_copy, args=(descriptor, log), daemon=True)
    with suppress(OSError):
        log.open("ab").close()
    thread.start()
    return thread


def _copy(descriptor: int, log: Path) -> None:
    with open(descriptor, encoding="utf-8", errors="backslashreplace") as pipe:
        for line in iter(partial(pipe.readline, LONGEST_LINE), ""):
            # On a full disk the pipe is still drained, or the worker would hang.
            with suppress(OSError), log.open("a", encoding="utf-8") as file:
                file.write(redacted(line))

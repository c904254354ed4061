"""Failures that the command line reports as one message and an exit code."""

from collections.abc import Iterable
from difflib import get_close_matches

INTERRUPTED = "the run was interrupted"
"""Why an upstream or a target has no answer after Ctrl-C."""


class UsageError(Exception):
    """The user asked for something wrong. Exit code 2."""


class Unavailable(Exception):
    """An upstream could not be fetched, installed or imported. Exit code 3."""


class WorkerFailed(Exception):
    """A request raised, killed its worker or ran out of time. Exit code 3."""


def suggestion(given: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    names = sorted(known)
    if nearest := get_close_matches(given, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    more = ", ..." if len(names) > 20 else ""
    return f"Known: {', '.join(names[:20]) or 'none'}{more}."

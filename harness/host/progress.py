"""Answers on standard output; progress on standard error, as a bar or as plain lines."""

import threading
from typing import Self

from rich import progress
from rich.console import Console

from rlparity.report.wording import printable

messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def announce(text: str) -> None:
    messages.print(printable(text))


def say(text: str, style: str = "") -> None:
    """A line of a command's answer, on standard output."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(printable(text), style=style)


class Progress:
    def __init__(self) -> None:
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=messages,
            transient=True,
            disable=not messages.is_interactive,
        )
        self._task = self._bar.add_task("", total=None)
        self._lock = threading.Lock()
        self._done = self._total = 0

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def expect(self, more: int) -> None:
        with self._lock:
            self._total += more
            self._bar.update(self._task, total=self._total)

    def starting(self, what: str) -> None:
        self._bar.update(self._task, description=what)

    def finished(self, what: str) -> None:
        with self._lock:
            self._done += 1
            self._bar.update(self._task, completed=self._done)
            if self._bar.disable:
                announce(f"[{self._done}/{self._total}] {what}")

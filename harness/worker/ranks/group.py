"""Ranks that were forked together, and what becomes of one that dies or hangs."""

import multiprocessing
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import cast

from rlparity.worker import wire
from rlparity.worker.ranks.rank import RankReport, TakeStep, serve_steps

AFTER_AN_EXCEPTION = 2.0
"""Seconds for the other ranks to raise too. Most often they wait for the one that has."""
AFTER_THE_FIRST = 15.0
"""Seconds for the other ranks to finish, beyond the time that the first took."""


class RankLost(Exception):
    """A rank died or hung, or a collective failed. That is an error of the run, and no finding."""


class PackageMissing(RankLost):
    """The trainer needs a package that the function targets do without."""


class RankGroup:
    def __init__(self, ranks: int, find: Callable[[bytes], TakeStep]) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="ranks-"))
        self.pipes: list[Connection] = []
        self.processes = []
        for rank in range(ranks):
            ours, theirs = multiprocessing.Pipe()
            self.pipes.append(ours)
            self._log(rank).touch()
            process = multiprocessing.get_context("fork").Process(
                target=self._in_rank, args=(theirs, rank, ranks, find)
            )
            process.start()
            theirs.close()
            self.processes.append(process)

    def _in_rank(
        self, pipe: Connection, rank: int, ranks: int, find: Callable[[bytes], TakeStep]
    ) -> None:
        for inherited in self.pipes:
            inherited.close()
        with self._log(rank).open("ab") as log:
            os.dup2(log.fileno(), sys.stderr.fileno())
        with suppress(EOFError):
            serve_steps(pipe, rank, ranks, self.folder / "store", find)

    def run(self, payload: bytes, limit: float, caller: Connection) -> list[RankReport | None]:
        """None for a rank that still waits for one that raised. EOFError if the caller is gone."""
        reports: list[RankReport | None] = [None] * len(self.pipes)
        for rank, pipe in enumerate(self.pipes):
            if not self.processes[rank].is_alive():
                raise RankLost(self._death(rank))
            self._log(rank).write_bytes(b"")
            pipe.send_bytes(payload)
        started = time.monotonic()
        deadline = started + limit
        while (waiting := [k for k, report in enumerate(reports) if report is None]) and (
            left := deadline - time.monotonic()
        ) > 0:
            ready = wait([caller, *(self.pipes[rank] for rank in waiting)], min(left, 0.5))
            if caller in ready:
                raise EOFError
            for rank in waiting:
                if self.pipes[rank] in ready or not self.processes[rank].is_alive():
                    report = reports[rank] = self._receive(rank)
                    now = time.monotonic()
                    failed = report.raised and not report.raised.in_collective
                    grace = AFTER_AN_EXCEPTION if failed else AFTER_THE_FIRST + now - started
                    deadline = min(deadline, now + grace)
        raised = {k: each.raised for k, each in enumerate(reports) if each and each.raised}
        if any(not each.in_collective for each in raised.values()):
            return reports
        lost = [f"rank {rank} failed in a collective: {each.text}" for rank, each in raised.items()]
        lost += [self._hang(rank, time.monotonic() - started, reports) for rank in waiting]
        if lost:
            raise RankLost("; ".join(lost))
        return reports

    def close(self) -> None:
        for process, pipe in zip(self.processes, self.pipes, strict=True):
            process.kill()
            process.join()
            pipe.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _log(self, rank: int) -> Path:
        return self.folder / f"{rank}.log"

    def said(self, rank: int) -> str:
        return self._log(rank).read_text("utf-8", errors="replace")

    def _receive(self, rank: int) -> RankReport:
        try:
            if self.pipes[rank].poll():
                return cast(RankReport, wire.decode(self.pipes[rank].recv_bytes()))
        except (EOFError, OSError):
            pass
        raise RankLost(self._death(rank))

    def _death(self, rank: int) -> str:
        self.processes[rank].join(2)
        code = self.processes[rank].exitcode or 0
        how = f"exited with code {code}"
        if code < 0:
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        said, _, stack = self.said(rank).partition("Fatal Python error")
        last_words = " ".join(" ".join(said.strip().splitlines()[-3:]).split())[-400:]
        place = _place(stack.partition("Current thread")[2])
        return f"rank {rank} {how}{place}" + (f": {last_words}" if last_words else "")

    def _hang(self, rank: int, seconds: float, reports: list[RankReport | None]) -> str:
        os.kill(cast(int, self.processes[rank].pid), signal.SIGUSR1)
        time.sleep(0.3)
        place = _place(self.said(rank).rpartition("most recent call first")[2])
        why = "the other has finished" if any(reports) else "--timeout changes the limit"
        return f"rank {rank} hangs{place} after {seconds:.0f} s ({why})"


def _place(stack: str) -> str:
    """The innermost frames of a stack as `faulthandler` prints it, with at most one of torch's."""
    frames = re.findall(r'File "(.*)", line (\d+) in (.*)', stack)
    shown = [
        each for k, each in enumerate(frames) if k == 0 or f"{os.sep}torch{os.sep}" not in each[0]
    ]
    named = [f"{function} ({Path(file).name}:{line})" for file, line, function in shown[:2]]
    return f" in {', from '.join(named)}" if named else ""

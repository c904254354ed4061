"""`rlparity check` in a process of its own, timed from outside, with each target's counters.

Run as a script, this is the command line itself, which also writes down the workers' answers.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import psutil

RECORD = "RLPARITY_BENCHMARK_RECORD"


@dataclass(frozen=True)
class Cost:
    target: str
    cases: int
    calls: int
    seconds: float
    seconds_in_target: float
    seconds_on_cures: float


@dataclass(frozen=True)
class Recorded:
    seconds: float
    peak_megabytes: float
    """Of the largest worker."""
    peak_rank_megabytes: float
    costs: list[Cost]

    @property
    def cases(self) -> int:
        return sum(cost.cases for cost in self.costs)

    @property
    def seconds_in_search(self) -> float:
        return sum(cost.seconds for cost in self.costs)


def record(*arguments: object, variables: dict[str, str] | None = None) -> Recorded:
    with tempfile.TemporaryDirectory() as folder:
        log, output = Path(folder, "costs.jsonl"), Path(folder, "output")
        command = [sys.executable, __file__, "check", "--seed=0", "--exit-zero"]
        started, peak, peak_rank = time.monotonic(), 0, 0
        with output.open("w") as stream:
            process = psutil.Popen(
                [*command, *map(str, arguments)],
                cwd=folder,
                env=os.environ | {RECORD: str(log)} | (variables or {}),
                stdout=stream,
                stderr=subprocess.STDOUT,
            )
            while process.poll() is None:
                peak = max(peak, _largest(process, ranks=False))
                peak_rank = max(peak_rank, _largest(process, ranks=True))
                time.sleep(0.1)
        seconds = time.monotonic() - started
        if process.returncode:
            raise RuntimeError(f"exit code {process.returncode}: {output.read_text()[-1500:]}")
        costs = [Cost(**json.loads(line)) for line in log.read_text().splitlines()]
    return Recorded(seconds, peak / 2**20, peak_rank / 2**20, costs)


def _largest(host: psutil.Process, ranks: bool) -> int:
    """Of the workers, or of the ranks that they have started."""
    sizes = [0]
    with suppress(psutil.Error):
        for child in host.children(recursive=ranks):
            words = child.cmdline()
            if any(w.endswith("worker/__main__.py") for w in words) and ("ranks" in words) == ranks:
                sizes.append(child.memory_info().rss)
    return max(sizes)


def _check_and_record() -> None:
    from rlparity.host.cli.main import main
    from rlparity.host.workers.process import Worker
    from rlparity.model.requests import Checked

    ask = Worker.ask

    def recording(worker: Worker, request: Any) -> Any:
        answer = ask(worker, request)
        if isinstance(answer, Checked):
            cost = {each.name: getattr(answer, each.name) for each in fields(Cost)[1:]}
            with open(os.environ[RECORD], "a") as log:
                log.write(json.dumps({"target": answer.info.id, **cost}) + "\n")
        return answer

    Worker.ask = recording
    main()


if __name__ == "__main__":
    _check_and_record()

"""Time and memory of `check --batch` on 512 rows of up to 16,384 tokens.

python benchmarks/large_batch.py                    a PPO loss that divides by the padded size
python benchmarks/large_batch.py NAME -k TARGET     any arguments of `rlparity check` instead
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from safetensors.numpy import save_file

ROWS, WIDTHS, SMALL_WIDTHS = 512, (4096, 8192, 16384), (256, 1024)
LOSS = """
import torch
import rlparity
from rlparity.references import PPO

@rlparity.target(PPO(clip_low=0.2, clip_high=0.2, aggregation="token_mean"))
def padded_ppo(batch):
    ratio = (batch.logp - batch.old_logp).exp()
    terms = -torch.min(ratio * batch.advantages, ratio.clamp(0.8, 1.2) * batch.advantages)
    return (terms * batch.mask).mean()
"""


def write_batch(path: Path, width: int) -> None:
    """A quarter is padding, and log-ratios have a standard deviation of 0.1."""
    random, shape = np.random.default_rng(0), (ROWS, width)
    logp = -0.6 - random.standard_exponential(shape, np.float32)
    fields = {
        "mask": np.arange(width) < random.integers(width // 2, width + 1, (ROWS, 1)),
        "logp": logp,
        "old_logp": np.minimum(logp + 0.1 * random.standard_normal(shape, np.float32), 0),
        "ref_logp": np.minimum(logp + 0.1 * random.standard_normal(shape, np.float32), 0),
        "entropy": random.random(shape, np.float32),
        "advantages": random.standard_normal(ROWS, np.float32),
    }
    save_file(fields, path)


def run_check(folder: Path, arguments: Sequence[str]) -> tuple[float, float]:
    """CPU seconds, and the sum of the peak resident memory of host and worker in GB."""
    command = [sys.executable, "-m", "rlparity", "check", *arguments, "--json", "run.json"]
    command += ["--seed", "0", "--cases", "0", "--jobs", "1", "--exit-zero"]
    before, peaks = os.times(), {}
    with (folder / "log").open("w") as log:
        host = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while host.poll() is None:
            with suppress(psutil.Error, OSError):
                for process in (host, *host.children(recursive=True)):
                    peaks[process.pid] = max(peaks.get(process.pid, 0), _peak_bytes(process))
            with suppress(psutil.TimeoutExpired):
                host.wait(0.1)
    if host.returncode:
        raise RuntimeError((folder / "log").read_text())
    after = os.times()
    seconds = sum(after[2:4]) - sum(before[2:4])
    return seconds, sum(peaks.values()) / 1e9


def _peak_bytes(process: psutil.Process) -> int:
    """The kernel's high-water mark where it keeps one, which no sampling can miss."""
    status = Path(f"/proc/{process.pid}/status")
    lines = status.read_text().splitlines() if status.exists() else []
    marks = [1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")]
    return marks[0] if marks else int(process.memory_info().rss)


def measure(small: bool = False, arguments: Sequence[str] = ("losses.py",)) -> dict[str, float]:
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "losses.py").write_text(LOSS)
        without, _ = run_check(folder, arguments)
        figures["CPU seconds with no batch"] = round(without, 1)
        for width in SMALL_WIDTHS if small else WIDTHS:
            write_batch(folder / "batch.safetensors", width)
            seconds, peak = run_check(folder, [*arguments, "--batch", "batch.safetensors"])
            if not_run := json.loads((folder / "run.json").read_text())["batches"][0]["not_run"]:
                raise RuntimeError(f"not every target ran on the batch: {not_run}")
            size, millions = f"{ROWS} × {width:,}", ROWS * width / 1e6
            figures[f"CPU seconds, {size}"] = round(seconds, 1)
            figures[f"added seconds a million slots, {size}"] = round(
                (seconds - without) / millions, 2
            )
            figures[f"peak GB, {size}"] = round(peak, 2)
    return figures


if __name__ == "__main__":
    for name, figure in measure(arguments=sys.argv[1:] or ["losses.py"]).items():
        print(f"{name:50} {figure}")

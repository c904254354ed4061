"""Runs the benchmarks, prints their figures and writes them as JSON."""

import argparse
import inspect
import json
import os
import platform
import sys
import time
import traceback
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from rich.console import Console
from rich.markup import escape
from rich.table import Table

HERE = Path(__file__).resolve().parent
BENCHMARKS = (
    "main_pins",
    "steps",
    "preflight",
    "step_tolerance",
    "overhead",
    "jobs",
    "cold_start",
    "more_cases",
    "plain_hypothesis",
    "beside_polgrad",
    "large_batch",
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}")
    parser.add_argument("--small", action="store_true", help="only to see that they run")
    parser.add_argument("--json", type=Path, default=Path("reports/benchmark.json"))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}; there are {', '.join(BENCHMARKS)}")
    return arguments


def measure(name: str, small: bool) -> dict[str, object]:
    function = import_module(name).measure
    return (
        function(small=small) if "small" in inspect.signature(function).parameters else function()
    )


def show(title: str, figures: dict[str, object]) -> None:
    table = Table(title, "")
    for words, figure in figures.items():
        text = f"{figure:.4g}" if isinstance(figure, float) and figure < 1e4 else str(figure)
        table.add_row(escape(words), escape(text))
    Console(width=110).print(table)


def main() -> int:
    arguments = parse_arguments()
    sys.path.insert(1, str(HERE.parent / "tests"))
    os.environ["OMP_NUM_THREADS"] = "1"  # as in a worker
    machine = {
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "torch": version("torch"),
        "load before": os.getloadavg()[0],
    }
    show("machine", machine)
    results: dict[str, object] = {}
    document = {"schema": 1, "small": arguments.small, "machine": machine, "benchmarks": results}
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in arguments.names or BENCHMARKS:
        started = time.monotonic()
        try:
            figures = measure(name, arguments.small)
        except Exception as error:
            traceback.print_exc()
            figures, failed = {"not measured": f"{type(error).__name__}: {error}"}, True
        results[name] = figures
        show(f"{name} (took {time.monotonic() - started:.0f} s)", figures)
        arguments.json.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

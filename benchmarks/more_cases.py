"""Ten times the cases, in time and memory: on sound losses, and on a real target with faults."""

from pathlib import Path

from recorded_check import record

SUBJECTS = {
    "plain torch": [Path(__file__).with_name("plain_losses.py")],
    "torchrl/grpo": ["torchrl", "-k", "torchrl/grpo"],
}


def measure(small: bool = False) -> dict[str, object]:
    figures: dict[str, object] = {}
    for name, subject in list(SUBJECTS.items())[: 1 if small else None]:
        drawn = 1 if small else 100
        few = record(*subject, "--jobs=1", f"--cases={drawn}")
        # The fixed cases count too, so that the whole is ten times as many.
        fixed = few.cases // len(few.costs) - drawn
        many = record(*subject, "--jobs=1", f"--cases={10 * drawn + (0 if small else 9 * fixed)}")
        figures |= {
            f"{name}: cases": f"{few.cases} and {many.cases}",
            f"{name}: cases a second in the larger search": many.cases / many.seconds_in_search,
            f"{name}: ratio of the searches' times": many.seconds_in_search / few.seconds_in_search,
            f"{name}: ratio of the commands' times": many.seconds / few.seconds,
            f"{name}: peak memory, MB": f"{few.peak_megabytes:.0f} and {many.peak_megabytes:.0f}",
        }
    return figures

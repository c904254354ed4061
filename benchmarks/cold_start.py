"""One target from empty caches, which includes installing its upstream, and then again."""

import tempfile
from pathlib import Path

from recorded_check import record

TARGETS = ("torchrl/grpo", "verl/policy/gspo")


def measure(small: bool = False) -> dict[str, object]:
    figures: dict[str, object] = {}
    for target in TARGETS[:1] if small else TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            caches = {name: str(Path(folder, name)) for name in ("RLPARITY_CACHE", "UV_CACHE_DIR")}
            arguments = [target.partition("/")[0], "-k", target, "--jobs=1"]
            for state in ("cold", "warm"):
                run = record(*arguments, *["--cases=0"] * small, variables=caches)
                figures[f"{target}: {state}, seconds"] = run.seconds
    return figures

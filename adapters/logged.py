"""What a trainer logs of a step, without what depends on the machine."""

import numbers
import re
from collections.abc import Mapping
from typing import Any

import torch

PREFIX = "logged/"
LOSS = f"{PREFIX}loss"
_OF_THE_MACHINE = re.compile(r"tim(e|ing)|perf|mfu|memory|flo(p|s)|per_second|grad_norm")


def logged(metrics: Mapping[str, Any]) -> dict[str, float]:
    """The numbers among them, under names that no other output has."""
    plain = {
        k: x.item() if torch.is_tensor(x) and x.numel() == 1 else x for k, x in metrics.items()
    }
    return {
        PREFIX + name: float(x)
        for name, x in plain.items()
        if isinstance(x, numbers.Real) and not _OF_THE_MACHINE.search(name)
    }

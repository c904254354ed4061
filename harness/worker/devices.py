"""Whether a target can be run on the device and in the dtype that the user chose."""

import torch

from rlparity.model.checks import CHECKS
from rlparity.model.run import Result
from rlparity.worker.suite import Subject


def why_device_is_missing(device: str) -> str | None:
    try:
        # Reading a number back also refuses `meta`, which holds none.
        torch.ones(1, device=device).item()
    except Exception as error:  # Each backend raises a kind of its own.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        return f"the device {device} is not available to torch {torch.__version__}: {cause}"
    return None


def results_in_another_dtype(subject: Subject, dtype: str | None) -> list[Result]:
    """Empty unless the target does not take that dtype."""
    own = subject.domain.dtype
    if dtype is None or own in (None, dtype):
        return []
    return [
        Result(
            target=subject.id,
            version=subject.version,
            check=check,
            outcome="not_reached",
            reason=f"it is checked in {own} only, and {dtype} was asked for",
        )
        for check in CHECKS
    ]

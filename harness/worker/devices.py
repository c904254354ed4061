"""Whether a target can be run on the device and in the dtype that the user chose."""

import re
from collections.abc import Mapping

import torch

from rlparity.model.checks import CHECKS
from rlparity.model.run import Result
from rlparity.worker.suite import Subject

_MIXED_DEVICES = re.compile(r"same device|expected device|can't convert \S+ device type", re.I)


def why_device_is_missing(device: str) -> str | None:
    try:
        # Reading a number back also refuses `meta`, which holds none.
        torch.ones(1, device=device).item()
    except Exception as error:  # Each backend raises a kind of its own.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        return f"the device {device} is not available to torch {torch.__version__}: {cause}"
    return None


def mixes_devices(error: BaseException) -> bool:
    return isinstance(error, RuntimeError | TypeError) and bool(_MIXED_DEVICES.search(str(error)))


def why_not_run_on(device: torch.device, subject: Subject, returned: object) -> str | None:
    """A result that comes back from elsewhere was not computed on the device that was asked for."""
    outputs = returned if isinstance(returned, Mapping) else {subject.main_output: returned}
    for name, value in outputs.items() if device.type != "cpu" else ():
        elsewhere = isinstance(value, torch.Tensor) and value.device.type != device.type
        if elsewhere and not subject.is_metric(name):
            return f"it was to run on {device}, but gives {name} on {value.device}"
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

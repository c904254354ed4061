"""Whether a target can be run on the device that the user chose."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch

from rlparity.worker.targets.subject import Subject

_MIXED_DEVICES = re.compile(r"same device|expected device|can't convert \S+ device type", re.I)


def why_device_is_missing(device: str) -> str | None:
    try:
        # Reading a number back also refuses `meta`, which holds none.
        torch.ones(1, device=device).item()
    except Exception as error:  # Each backend raises a kind of its own.
        cause = _first_sentence(error)
        return f"the device {device} is not available to torch {torch.__version__}: {cause}"
    return None


class DeviceLost(Exception):
    """Every later call in this process would fail as well, whatever its case."""


def require_still_usable(device: str, settings: str) -> None:
    """After a call has failed. CUDA never recovers from a kernel's assertion or stray address."""
    try:
        torch.zeros(1, device=device)
    except RuntimeError as error:
        raise DeviceLost(
            f"a call {settings} left {device} unusable: {_first_sentence(error)}. "
            "Without --device, the same call may give a finding"
        ) from None


def _first_sentence(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].partition(". ")[0]


class WrongDevice(Exception):
    """Raised outside the upstream's code, so it is an error of the run and no finding."""


def run_on(device: str, subject: Subject, run: Callable[[], Any]) -> Any:
    """A call of the target, which fails if it does not stay on the device."""
    kind = torch.device(device).type
    if kind == "cpu":
        return run()
    try:
        with torch.device(device):  # For the tensors that a driver makes itself.
            returned = run()
    except (RuntimeError, TypeError) as error:
        # The tensor on the CPU may be an adapter's, and not the upstream's.
        if _MIXED_DEVICES.search(str(error)):
            raise WrongDevice(f"it does not run on {device}: {error}") from None
        raise
    outputs = returned if isinstance(returned, Mapping) else {subject.main_output: returned}
    for name, value in outputs.items():
        is_result = isinstance(value, torch.Tensor) and not subject.is_metric(name)
        if is_result and value.device.type != kind:
            raise WrongDevice(f"it was to run on {device}, but gives {name} on {value.device}")
    return returned

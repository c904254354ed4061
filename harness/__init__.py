"""Tests the losses of RL frameworks against independent references."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlparity.api import Claim as Claim
    from rlparity.api import Domain as Domain
    from rlparity.api import equal_to as equal_to
    from rlparity.api import step as step
    from rlparity.api import target as target
    from rlparity.families import Batch as Batch
    from rlparity.pytest_plugin.assertion import assert_parity as assert_parity
    from rlparity.saving import save_batch as save_batch
    from rlparity.worker.handlers.rerun import rerun_step as rerun_step

# Loaded on first use, so that the command line starts without torch.
_HOMES = {
    "Batch": "rlparity.families",
    "Claim": "rlparity.api",
    "Domain": "rlparity.api",
    "assert_parity": "rlparity.pytest_plugin.assertion",
    "equal_to": "rlparity.api",
    "rerun_step": "rlparity.worker.handlers.rerun",
    "save_batch": "rlparity.saving",
    "step": "rlparity.api",
    "target": "rlparity.api",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlparity' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

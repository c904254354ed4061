"""The batch as a target receives it."""

from collections.abc import Callable

from torch import Tensor


class Batch:
    """The fields of one case, as attributes: `batch.logp`, `batch.mask` and so on."""

    omit_mask: bool
    """True when a target with an optional mask should be called without one."""

    def __init__(self, fetch: Callable[[str], Tensor], omit_mask: bool = False) -> None:
        self._fetch = fetch
        self.omit_mask = omit_mask

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        # Fetched on first use: checks then spend nothing on fields that the target never reads.
        tensor = self._fetch(name)
        setattr(self, name, tensor)
        return tensor

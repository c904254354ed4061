"""The batch as a target receives it."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor


class Batch:
    """The fields of one case, as attributes: `batch.logp`, `batch.mask` and so on."""

    omit_mask: bool
    """True when a target with an optional mask should be called without one."""
    earlier_steps: int
    """How many steps of its case came before. A target with state starts afresh at 0."""

    def __init__(
        self, fetch: Callable[[str], Tensor], omit_mask: bool = False, earlier_steps: int = 0
    ) -> None:
        self._fetch = fetch
        self.omit_mask = omit_mask
        self.earlier_steps = earlier_steps

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor]) -> "Batch":
        def missing(name: str) -> Tensor:
            raise AttributeError(f"the batch has no field {name!r}; it has {', '.join(tensors)}")

        batch = cls(missing)
        vars(batch).update(tensors)
        return batch

    def __repr__(self) -> str:
        """With the fields that have been fetched."""
        fields = (f"{k}={x.tolist()}" for k, x in vars(self).items() if isinstance(x, Tensor))
        return f"Batch({', '.join(fields)})"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """Or Hypothesis prints the call that built it."""
        printer.text(repr(self))

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        # Fetched on first use: checks then spend nothing on fields that the target never reads.
        tensor = self._fetch(name)
        setattr(self, name, tensor)
        return tensor

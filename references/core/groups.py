"""Statistics over the groups of rows that answer one prompt."""

from typing import Literal

import torch
from torch import Tensor

from rlparity.references.core.tokens import Tokens

Singleton = Literal["zero", "reward"]


class Groups:
    """Statistics over each row's group, one a row."""

    def __init__(self, group: Tensor) -> None:
        self.index = group.unique(return_inverse=True)[1]
        self.size = self.sum(torch.ones(len(group), dtype=torch.float64))

    def sum(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x).index_add(0, self.index, x)[self.index]

    def max(self, x: Tensor) -> Tensor:
        return x.scatter_reduce(0, self.index, x, "amax", include_self=False)[self.index]

    def centred(self, x: Tensor) -> Tensor:
        # Shifted first, so that equal values give exactly 0.
        shifted = x - self.max(x)
        return shifted - self.sum(shifted) / self.size

    def std(self, x: Tensor, kind: Literal["sample", "population"]) -> Tensor:
        count = (self.size - int(kind == "sample")).clamp(min=1)
        return (self.sum(self.centred(x) ** 2) / count).sqrt()


def outcomes(rewards: Tensor, group: Tensor) -> Tokens:
    """A batch of bare rewards, for a formula of groups to be applied to."""
    return Tokens({"rewards": rewards, "group": group}, torch.arange(len(group)), len(group))

"""The inputs that a target is meant for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from torch import Tensor

from rlparity.model.recipe import Precision, Recipe


@dataclass(frozen=True, kw_only=True)
class Domain:
    """Narrow it only to what the target's own pipeline guarantees."""

    padding: Literal["any", "right", "none"] = "any"
    """Where a row's padding may lie. "none" is for targets that take no mask."""
    holes: bool = True
    empty_rows: bool = True
    row_advantages: bool = False
    """Advantages are constant along each row."""
    groups: Literal["any", "contiguous", "equal"] = "any"
    """ "equal" groups are contiguous too."""
    min_group: int = 1
    pairs: bool = False
    """Rows 2k and 2k + 1 belong together."""
    equal_parts: bool = False
    """Micro-batches always have equal numbers of rows."""
    max_rows: int | None = None
    max_width: int | None = None
    """Limits for targets too slow for the largest cases."""
    dtype: Precision | None = None
    """The only precision that the target takes."""

    def fit(self, recipe: Recipe) -> Recipe:
        """The nearest recipe inside this domain."""
        layout = recipe.layout
        if self.padding == "none":
            layout = "full"
        elif layout == "holes" and not self.holes:
            layout = "both"
        if self.padding == "right" and layout in ("left", "both"):
            layout = "right"
        rows = max(min(recipe.rows, self.max_rows or recipe.rows), self.min_group)
        return replace(
            recipe,
            rows=rows + (rows % 2 if self.pairs else 0),
            width=min(recipe.width, self.max_width or recipe.width),
            layout=layout,
            empty=recipe.empty if self.empty_rows and self.padding != "none" else "none",
            dtype=self.dtype or recipe.dtype,
        )

    def shared_with(self, other: "Domain") -> "Domain":
        """The inputs that both take."""

        def least(*limits: int | None) -> int | None:
            return min(filter(None, limits), default=None)

        return Domain(
            padding=max(self.padding, other.padding, key=("any", "right", "none").index),
            holes=self.holes and other.holes,
            empty_rows=self.empty_rows and other.empty_rows,
            row_advantages=self.row_advantages or other.row_advantages,
            groups=max(self.groups, other.groups, key=("any", "contiguous", "equal").index),
            min_group=max(self.min_group, other.min_group),
            pairs=self.pairs or other.pairs,
            equal_parts=self.equal_parts or other.equal_parts,
            max_rows=least(self.max_rows, other.max_rows),
            max_width=least(self.max_width, other.max_width),
            dtype=other.dtype or self.dtype,
        )

    @property
    def reads(self) -> set[str]:
        """The fields that decide whether a batch lies inside it."""
        return {"mask", "group"} if self.groups != "any" or self.min_group > 1 else {"mask"}

    def follows_rows(self, name: str) -> bool:
        """Whether a slot field is constant along the whole row, padding included."""
        return self.row_advantages and name == "advantages"

    def units(self, tensors: Mapping[str, Tensor]) -> list[list[int]]:
        """The sets of rows that must stay together when rows are reordered, split or dropped."""
        rows = range(len(tensors["mask"]))
        if self.pairs:
            return [[row, row + 1] for row in rows[::2]]
        if self.groups == "any":
            return [[row] for row in rows]
        members: dict[int, list[int]] = {}
        for row, group in enumerate(tensors["group"].tolist()):
            members.setdefault(group, []).append(row)
        return list(members.values())

    def admits(self, tensors: Mapping[str, Tensor]) -> bool:
        return self._admits_mask(tensors["mask"]) and self._admits_groups(tensors)

    def _admits_mask(self, mask: Tensor) -> bool:
        if mask.numel() == 0 or (self.pairs and len(mask) % 2):
            return False
        if self.padding == "none":
            return bool(mask.all())
        filled = mask.any(1)
        runs = mask[:, 0] + (mask[:, 1:] & ~mask[:, :-1]).sum(1)
        return bool(
            (self.empty_rows or filled.all())
            and (self.holes or (runs <= 1).all())
            and (self.padding == "any" or (mask[:, 0] == filled).all())
        )

    def _admits_groups(self, tensors: Mapping[str, Tensor]) -> bool:
        if "group" not in self.reads:
            return True
        sizes = tensors["group"].unique(return_counts=True)[1]
        contiguous = len(tensors["group"].unique_consecutive()) == len(sizes)
        return bool(
            sizes.min() >= self.min_group
            and (self.groups == "any" or contiguous)
            and (self.groups != "equal" or sizes.min() == sizes.max())
        )

"""A family of inputs: its fields, its fixed recipes, and how its cases are transformed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from rlparity.families.case import cast_to
from rlparity.families.domain import Domain
from rlparity.families.field import Draw, Field, Tensors, axis_of
from rlparity.families.masks import draw_mask
from rlparity.families.transformations import Transformations
from rlparity.model.recipe import Recipe


@dataclass(frozen=True)
class Family:
    name: str
    fields: Sequence[Field] = field(repr=False)
    """In the order of drawing. The mask comes before them all."""
    recipes: Sequence[Recipe] = field(repr=False)
    """The fixed list that reaches this family's regimes."""
    domain: Domain = field(default_factory=Domain)
    """What its targets accept unless they say otherwise."""
    mask: Field = field(default=Field("mask", draw_mask), repr=False)
    transformations: type[Transformations] = field(default=Transformations, repr=False)
    """A subclass, where the family's cases are padded, reordered or shrunk in their own way."""
    derived: Sequence[Field] = field(default=(), repr=False)
    """Fields that references read, and that follow from the others. They are never drawn."""
    without: Sequence[tuple[str, str]] = field(default=(), repr=False)
    """The checks that mean nothing on this kind of input, each with the reason."""

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return {spec.name: spec for spec in (*self.fields, *self.derived)}

    def axis(self, name: str) -> str:
        return axis_of(self.by_name, name)

    def having(self, *fields: Field) -> "Family":
        """This family with more fields, or with others in place of those of the same name."""
        merged = {spec.name: spec for spec in (*self.fields, *fields)}
        return replace(self, fields=tuple(merged.values()))

    def fill(self, draw: Draw, mask: Tensor | None = None) -> Tensors:
        """Every field, in float64. The mask is drawn too, unless it is given."""
        draw.tensors["mask"] = self.mask.draw(draw) if mask is None else mask
        for spec in self.fields:
            draw.tensors[spec.name] = spec.draw(draw)
        return draw.tensors

    def completed(self, domain: Domain, tensors: Tensors, dtype: torch.dtype, seed: int) -> Tensors:
        """This family's fields: those that are given, and the others drawn to fit their mask."""
        rows, width = tensors["mask"].shape
        drawn = self.fill(Draw(Recipe(rows=rows, width=width, seed=seed), domain), tensors["mask"])
        return {name: tensors.get(name, x) for name, x in cast_to(dtype, drawn).items()}

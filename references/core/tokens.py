"""What a reference sees: the valid tokens, flat, with a row index. Never the padding."""

from collections import ChainMap
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, cast

import torch
from torch import Tensor

Aggregation = Literal[
    "token_mean",
    "token_sum",
    "seq_mean_token_mean",
    "seq_mean_token_sum",
    "seq_sum_token_mean",
    "per_row_mean",
    "per_row_sum",
    "per_token",
]
EmptyRows = Literal["count", "skip"]


# Terms near zero are differences of numbers near one, and carry their rounding error.
TERM_FLOOR = 0.1
Level = Literal["token", "row_sum", "row_mean", "row_max"]
Reduction = Literal["mean", "sum", "none"]


@dataclass(frozen=True)
class Expected:
    """A reference's result, with the magnitudes that rounding error is relative to."""

    value: Tensor
    scale: Tensor
    per: Literal["batch", "row", "token"]
    weights: Tensor | None = None
    """Each token's aggregation weight. None if the result has no gradient to compare."""

    def __mul__(self, factor: float) -> "Expected":
        weights = None if self.weights is None else self.weights * abs(factor)
        return Expected(self.value * factor, self.scale * abs(factor), self.per, weights)

    def __add__(self, other: "Expected") -> "Expected":
        total = replace(self, value=self.value + other.value, scale=self.scale + other.scale)
        if self.weights is None or other.weights is None:
            return total
        return replace(total, weights=self.weights + other.weights)

    def over(self, divisor: Tensor) -> "Expected":
        """The value divided by a statistic of the batch, and its rounding error with it."""
        return replace(self, value=self.value / divisor, scale=self.scale / divisor)

    def widened(self, plus: Tensor | float = 0.0, spread: Tensor | float = 1.0) -> "Expected":
        """With `plus` added to the scale, and each token's weight multiplied by `spread`."""
        weights = None if self.weights is None else self.weights * spread
        return replace(self, scale=self.scale + plus, weights=weights)


@dataclass(frozen=True)
class Edge:
    """A place where a formula switches branch. Cases aim at it; comparisons excuse it."""

    margin: Tensor
    """Each token's signed distance from the edge, relative to the edge's size."""
    jumps: bool
    """Whether the value is discontinuous there, and not only the gradient."""
    name: str | None = None
    """For `Tokens.widen_edges` to find it by."""


class _Shifted(dict[str, Tensor]):
    def __init__(self, fields: Mapping[str, Tensor], names: Collection[str], by: float) -> None:
        self.fields, self.names, self.by = fields, names, by

    def __missing__(self, name: str) -> Tensor:
        return self.fields[name] + self.by if name in self.names else self.fields[name]


class Tokens:
    """Float64 fields by attribute: one entry a valid token, or one a row for row fields."""

    def __init__(self, fields: Mapping[str, Tensor], row: Tensor, rows: int) -> None:
        self._fields = fields
        self.row = row
        self.rows = rows
        self.edges: list[Edge] = []
        self.importance: Tensor | None = None

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self._fields[name]
        except KeyError:
            raise AttributeError(f"the batch has no field {name!r}") from None

    def having(self, **fields: Tensor) -> Self:
        """These tokens with some fields replaced, for a reference that feeds another."""
        other = copy(self)
        other._fields = ChainMap(fields, cast(dict[str, Tensor], self._fields))
        return other

    def weighted(self, importance: Tensor) -> Self:
        """These tokens, of which each counts this often in a sum or a mean over tokens."""
        other = copy(self)
        other.importance = importance
        return other

    def only(self, kept: Tensor) -> Self:
        """These tokens, of which the others count in no sum, mean or length."""
        other = self.weighted(kept.double())
        other.lengths = self.sum_by_row(kept.double())
        return other

    def shifted(self, names: Collection[str], by: float) -> Self:
        """These tokens with a constant added to some fields, each only once it is read."""
        other = copy(self)
        other._fields = _Shifted(self._fields, names, by)
        return other

    @cached_property
    def lengths(self) -> Tensor:
        """The number of valid tokens, one a row."""
        return torch.bincount(self.row, minlength=self.rows).double()

    @cached_property
    def is_last(self) -> Tensor:
        return self.row != torch.cat([self.row[1:], self.row.new_full((1,), -1)])

    @cached_property
    def position(self) -> Tensor:
        """For each token, how many come before it in its row."""
        return torch.arange(len(self.row)) - torch.searchsorted(
            self.row.contiguous(), self.row.contiguous()
        )

    def sum_by_row(self, x: Tensor) -> Tensor:
        """One sum a row."""
        return x.new_zeros(self.rows).index_add(0, self.row, x)

    def row_sum(self, x: Tensor) -> Tensor:
        """For each token, the sum over its row."""
        return self.sum_by_row(x)[self.row]

    def row_mean(self, x: Tensor) -> Tensor:
        """For each token, the mean over its row."""
        return self.row_sum(x) / self.lengths[self.row]

    def following(self, x: Tensor) -> Tensor:
        """For each token, x at the next token of its row; 0 after the last."""
        return torch.where(self.is_last, 0.0, x.roll(-1))

    def discounted_sum(self, x: Tensor, discount: float | Tensor) -> Tensor:
        """yₜ = xₜ + discountₜ · yₜ₊₁ along each row, without gradient."""
        sums, carries = x.tolist(), (discount * (~self.is_last).double()).tolist()
        for t in reversed(range(len(sums) - 1)):
            if carries[t]:
                sums[t] += carries[t] * sums[t + 1]
        return x.new_tensor(sums)

    def clip(self, x: Tensor, low: float | None, high: float | None) -> Tensor:
        """`clamp` that records its edges. None is no bound."""
        bounds = [bound for bound in (low, high) if bound is not None]
        for bound in bounds:
            self.kink(x, bound)
        return x.clamp(low, high) if bounds else x

    def exceeds(self, x: Tensor, threshold: float, edge: str | None = None) -> Tensor:
        """x > threshold, recorded as an edge at which the value jumps."""
        self.kink(x, threshold, jumps=True, edge=edge)
        return x > threshold

    def kink(self, x: Tensor, at: float, jumps: bool = False, edge: str | None = None) -> None:
        """Record that the formula switches branch where x, one a token, equals `at`."""
        self.edges.append(Edge((x.detach() - at) / (abs(at) or 1.0), jumps, edge))

    def widen_edges(self, name: str, size: Tensor) -> None:
        """Take the distance from the edges of this name relative to `size`."""
        self.edges[:] = [
            Edge(edge.margin / size.detach(), edge.jumps) if edge.name == name else edge
            for edge in self.edges
        ]

    def aside(self) -> Self:
        """These tokens, for evaluating part of a formula again without recording its edges."""
        other = copy(self)
        other.edges = []
        return other

    def stop_gradient(self, x: Tensor) -> Tensor:
        """`detach`, through the tokens so that a diagnosis can try the formula without it."""
        return x.detach()

    def counted(self, x: Tensor) -> Tensor:
        """x, on its way into a batch statistic, so that a diagnosis can leave slots out of it."""
        return x

    def weights_in_a_row(self, over_tokens: Literal["sum", "mean"]) -> Tensor:
        return self.weights("per_row_sum" if over_tokens == "sum" else "per_row_mean")

    def weights(self, aggregation: Aggregation, empty_rows: EmptyRows | None = None) -> Tensor:
        """Each token's weight in the aggregate."""
        weights = torch.ones(len(self.row), dtype=torch.float64)
        weights = weights if self.importance is None else self.importance
        if aggregation == "token_mean":
            return weights / weights.sum()
        if aggregation.endswith("_mean"):
            weights = weights / self.lengths[self.row].clamp(min=1)
        if aggregation.startswith("seq_mean"):
            rows = self.rows if empty_rows == "count" else int(self.lengths.count_nonzero())
            weights = weights / max(rows, 1)
        return weights

    def aggregate(
        self, terms: Tensor, aggregation: Aggregation, empty_rows: EmptyRows | None = None
    ) -> Expected:
        """Σ wᵢtᵢ over the batch, or over each row or token for the `per_` modes."""
        weights = self.weights(aggregation, empty_rows)
        value, scale = weights * terms, weights * (terms.detach().abs() + TERM_FLOOR)
        if aggregation == "per_token":
            return Expected(value, scale, "token", weights)
        if aggregation.startswith("per_row"):
            return Expected(self.sum_by_row(value), self.sum_by_row(scale), "row", weights)
        return Expected(value.sum(), scale.sum(), "batch", weights)


def pooled(tokens: Tokens, x: Tensor, level: Level) -> Tensor:
    """For each token, x itself or a statistic of x over its row."""
    if level == "row_max":
        largest = x.new_zeros(tokens.rows).scatter_reduce(
            0, tokens.row, x, "amax", include_self=False
        )
        return largest[tokens.row]
    if level == "token":
        return x
    return tokens.row_sum(x) if level == "row_sum" else tokens.row_mean(x)


def as_mask(kept: Tensor) -> Expected:
    return Expected(kept.double(), torch.ones(len(kept), dtype=torch.float64), "token")


def by_row(value: Tensor) -> Expected:
    return Expected(value, value.detach().abs(), "row")


def by_token(value: Tensor) -> Expected:
    return Expected(value, value.detach().abs(), "token")


def over_rows(losses: Tensor, weights: Tensor, reduction: Reduction) -> Expected:
    """Reduces one loss a row or a pair. `weights` has each token's weight in its loss."""
    scale = losses.detach().abs() + TERM_FLOOR
    if reduction == "none":
        return Expected(losses, scale, "row", weights)
    total = Expected(losses.sum(), scale.sum(), "batch", weights)
    return total * (1 / len(losses)) if reduction == "mean" else total

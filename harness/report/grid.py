"""A witness's calls as token grids, with the numbers that differ marked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rlparity.model.witness import Array, Exhibit, Numbers, Witness

MOST_ROWS, MOST_COLUMNS, MOST_ENTRIES, MOST_TENSORS = 9, 24, 6, 3


@dataclass(frozen=True)
class Cell:
    text: str
    span: int = 1
    masked: bool = False
    differs: bool = False


@dataclass(frozen=True)
class GridRow:
    label: str
    kind: Literal["input", "observed", "expected"]
    cells: list[Cell]


@dataclass(frozen=True)
class Grid:
    exhibit: Exhibit
    rows: list[str]
    """A heading for each row that is shown."""
    slots: list[int]
    lines: list[GridRow]
    cut: str | None
    """What was left out of a large batch."""


def grids(witness: Witness, output: str) -> list[Grid]:
    return [_GridBuilder(witness, exhibit).grid(output) for exhibit in witness.exhibits]


class _GridBuilder:
    def __init__(self, witness: Witness, exhibit: Exhibit) -> None:
        self.witness, self.exhibit, self.first = witness, exhibit, witness.exhibits[0]
        self.mask: list[list[bool]] = exhibit.batch.get("mask") or [[True]]
        self.size = (len(self.mask), len(self.mask[0]))
        self.rows = range(min(self.size[0], MOST_ROWS))
        self.slots = range(min(self.size[1], MOST_COLUMNS // len(self.rows)))

    def grid(self, output: str) -> Grid:
        inputs = [
            GridRow(
                name,
                "input",
                self._prompts(array) if name == "prompt" else self._cells(array, None),
            )
            for name, array in self.exhibit.batch.items()
        ]
        shown = (len(self.rows), len(self.slots))
        cut = "The first {} × {} of {} × {}; result.json has all.".format(*shown, *self.size)
        return Grid(
            self.exhibit,
            [self._heading(row) for row in self.rows],
            list(self.slots),
            [*inputs, *self._results(output)],
            cut if shown != self.size else None,
        )

    def _heading(self, row: int) -> str:
        split = self.exhibit.split or []
        for rank, parts in enumerate(split):
            for number, part in enumerate(parts):
                if row in part:
                    on_rank = f", rank {rank}" if len(split) > 1 else ""
                    return f"row {row}, micro-batch {number}{on_rank}"
        return f"row {row}"

    def _results(self, output: str) -> Iterator[GridRow]:
        seen, is_first = self.exhibit.observed, self.exhibit is self.first
        expected = self.witness.expected if is_first else None
        other = expected if is_first else self.first.observed
        if seen is None:
            return
        if "prompt" in self.exhibit.batch and not _shape(seen.value):
            yield from self._of_a_step(seen, other, is_first)
            return
        names = {**seen.gradients, **(other.gradients if other else {})}
        for name in (None, *names):
            label = output if name is None else f"gradient on {name}"
            own, theirs = self._pick(seen, name), other and self._pick(other, name, is_first)
            yield GridRow(label, "observed", self._cells(own, theirs))
            if expected and theirs is not None:
                yield GridRow("reference", "expected", self._cells(theirs, None))

    def _prompts(self, prompts: Array) -> list[Cell]:
        ids = ([token for token in prompts[row] if token >= 0] for row in self.rows)
        return [Cell(_text(each), len(self.slots)) for each in ids]

    def _of_a_step(self, seen: Numbers, other: Numbers | None, is_first: bool) -> Iterator[GridRow]:
        """The gradient's norm: in all, and on the first parameter tensors on which it differs."""
        ours, theirs = seen.gradients, other.gradients if other else {}
        apart = [k for k in ours | theirs if _differs(ours.get(k, [0, 0]), theirs.get(k, [0, 0]))]
        norms = {"gradient norm": (seen.value, other and other.value)}
        for name in apart[:MOST_TENSORS] if other else ():
            norms[f"on {name}"] = ours.get(name, [0.0])[0], theirs.get(name, [0.0])[0]
        for label, (own, wanted) in norms.items():
            yield GridRow(label, "observed", self._cells(own, wanted))
            if is_first and other:
                yield GridRow("reference", "expected", self._cells(wanted, None))

    def _pick(self, numbers: Numbers, name: str | None, may_lack: bool = False) -> Array:
        """A gradient that is missing is zero, unless the reference has none to compare."""
        if name is None:
            return numbers.value
        if name in numbers.gradients or (may_lack and not numbers.gradients):
            return numbers.gradients.get(name)
        source = self.exhibit if numbers is self.exhibit.observed else self.first
        return _zeros_like(source.batch.get(name, 0.0))

    def _cells(self, array: Array, other: Array) -> list[Cell]:
        shape = _shape(array)
        if shape[:2] == self.size:
            return [
                Cell(
                    _text(array[row][slot]),
                    masked=not self.mask[row][slot],
                    differs=_differs(array[row][slot], self._counterpart(other, row, slot)),
                )
                for row in self.rows
                for slot in self.slots
            ]
        if shape == self.size[:1]:
            by_row = other if _shape(other) == shape else None
            return [
                Cell(
                    _text(array[row]),
                    len(self.slots),
                    differs=_differs(array[row], by_row and by_row[self._source_row(row)]),
                )
                for row in self.rows
            ]
        span = len(self.rows) * len(self.slots)
        return [Cell(_text(array), span, differs=_differs(array, other))]

    def _source_row(self, row: int) -> int:
        """The row of the first call that holds the same tokens."""
        own, first = self.exhibit.batch, self.first.batch
        if self.witness.check != "order" or own == first:
            return row
        names = [k for k in own if k != "group" and _shape(own[k])[:1] == self.size[:1]]
        # A field of parameters may happen to have one entry a row, so the best match is taken.
        return max(
            range(self.size[0]), key=lambda each: sum(first[k][each] == own[k][row] for k in names)
        )

    def _counterpart(self, other: Array, row: int, slot: int) -> Array:
        source, first_mask = self._source_row(row), self.first.batch.get("mask") or self.mask
        if _shape(other) == self.size[:1]:
            return other[source] if self.mask[row][slot] else None
        if _shape(other)[:2] != _shape(first_mask) or source >= len(first_mask):
            return None
        if first_mask[source] == self.mask[row]:
            return other[source][slot]
        if not self.mask[row][slot]:
            return _zeros_like(other[source][0])
        tokens = [x for x, valid in zip(other[source], first_mask[source], strict=True) if valid]
        before = sum(self.mask[row][:slot])
        return tokens[before] if before < len(tokens) else None


def _shape(array: Array) -> tuple[int, ...]:
    return (len(array), *_shape(array[0])) if isinstance(array, list) and array else ()


def _flat(array: Array) -> list[Array]:
    return [x for each in array for x in _flat(each)] if isinstance(array, list) else [array]


def _zeros_like(array: Array) -> Array:
    return [_zeros_like(each) for each in array] if isinstance(array, list) else 0.0


def _differs(own: Array, other: Array) -> bool:
    """Only a hint for the eye: the verdict came from the comparison rule."""
    if other is None or len(_flat(own)) != len(_flat(other)):
        return False
    return any(
        a != b and not math.isclose(float(a), float(b), rel_tol=1e-4, abs_tol=1e-9)
        for a, b in zip(_flat(own), _flat(other), strict=True)
    )


def _text(array: Array) -> str:
    if not isinstance(array, list):
        if isinstance(array, bool):
            return "1" if array else "0"
        return f"{array + 0.0:.6g}" if isinstance(array, float) else str(array)
    entries = _flat(array)
    shown = [f"{x + 0.0:.3g}" if isinstance(x, float) else str(x) for x in entries[:MOST_ENTRIES]]
    return f"[{', '.join(shown)}{', …' * (len(entries) > MOST_ENTRIES)}]"

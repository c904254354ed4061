"""A search over named values, some from a list and some numbers, for those that leave no residual.

A loss is flat, kinked or discontinuous in its own settings, so no one method is enough: each
value is tried from a list, then Gauss-Newton refines the numbers, then a pattern search or a
scan moves those on which it finds no slope.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from rlparity.model.witness import Setting, Settings
from rlparity.worker.diagnosis.numbers import roundings

EXACT = 2e-6
"""A mean residual that rounding in float32 can explain."""
SLOPE_STEP = 1e-4
PATTERN_STEPS = (1.5, 1.2, 1.08, 1.03, 1.01, 1.003)
SCAN_STEPS = (1.1, 1.02)


def relative(seen: Tensor, expected: Tensor) -> Tensor:
    """Between −1 and 1, so that no single entry decides a search."""
    floor = 1e-4 * seen.abs().median() + 1e-9 * seen.abs().max() + 1e-300
    return ((seen - expected) / (seen.abs() + expected.abs() + floor)).nan_to_num(1.0)


@dataclass
class Descent:
    residual: Callable[[Settings], Tensor | None]
    """Weighted so that the sum of its sizes is at most 1. None where the values are refused."""
    tried: Mapping[str, Sequence[Setting]]
    """For each name, the values to try."""
    numbers: Sequence[str]
    """The names that may take any other number too."""
    point: Settings
    _scores: dict[str, float] = field(default_factory=dict, init=False)

    @property
    def score(self) -> float:
        return self._score(self.point)

    @property
    def exact(self) -> bool:
        return self.score < EXACT

    def _score(self, point: Settings) -> float:
        key = repr(point)
        if key not in self._scores:
            found = self.residual(point)
            self._scores[key] = math.inf if found is None else float(found.abs().sum())
        return self._scores[key]

    def _take(self, change: Settings) -> bool:
        better = self._score(self.point | change) < self.score * (1 - 1e-6)
        if better:
            self.point = self.point | change
        return better

    def sweep(self, names: Sequence[str] | None = None) -> None:
        for name in sorted(self.tried if names is None else names, key=self.numbers.__contains__):
            for value in self.tried[name]:
                if self.score > 0:
                    self._take({name: value})

    def descend(self, rounds: int = 3, fixed: str | None = None) -> None:
        for _ in range(rounds):
            before = self.score
            self.sweep([name for name in self.tried if name != fixed])
            self.refine()
            if not self.exact and rounds > 1:
                self._pattern_search()
                self.refine()
            if self.exact or self.score > 0.9 * before:
                return

    def escape(self) -> None:
        """Takes each listed value even if it is worse, and lets the others adapt to it."""
        for name in (name for name in self.tried if name not in self.numbers):
            for value in self.tried[name]:
                best = self.point
                if self.exact or value == best[name]:
                    continue
                self.point = best | {name: value}
                self.descend(rounds=1, fixed=name)
                self.point = min(best, self.point, key=self._score)

    def _movable(self) -> dict[str, float]:
        values = {name: self.point[name] for name in self.numbers}
        return {k: float(v) for k, v in values.items() if isinstance(v, int | float) and v}

    def refine(self) -> None:
        for _ in range(8):
            numbers, here = self._movable(), self.residual(self.point)
            if not numbers or here is None:
                return
            nearby = (self.point | {name: x * (1 + SLOPE_STEP)} for name, x in numbers.items())
            moved = map(self.residual, nearby)
            slopes = torch.stack([(here if m is None else m) - here for m in moved], 1) / SLOPE_STEP
            step = torch.linalg.lstsq(slopes, -here[:, None], rcond=1e-7, driver="gelsd").solution
            steps = step[:, 0].clamp(-1, 1).tolist()
            before = self.score
            for share in (1.0, 0.4):
                scaled = zip(numbers.items(), steps, strict=True)
                if self._take({k: x * math.exp(share * s) for (k, x), s in scaled}):
                    break
            if self.score > 0.95 * before or self.score < 1e-12:
                return

    def _pattern_search(self) -> None:
        for name, value in self._movable().items():
            if self._score(self.point | {name: value * (1 + SLOPE_STEP)}) == self.score:
                self._scan(name)
                continue
            for step in PATTERN_STEPS:
                for factor in (step, 1 / step):
                    for _ in range(4):
                        if not self._take({name: self._movable()[name] * factor}):
                            break

    def _scan(self, name: str) -> None:
        """A threshold is flat between two tokens, so no step that must improve gets across."""
        for step in SCAN_STEPS:
            value = self._movable()[name]
            grid = [value * step**power for power in range(-8, 9)]
            # Cases are aimed at the edges of a rounded fit, and then only that number may do.
            grid = sorted({*grid, *filter(None, roundings(value))})
            scores = [self._score(self.point | {name: x}) for x in grid]
            best = [x for x, score in zip(grid, scores, strict=True) if score == min(scores)]
            if len(best) == len(grid):
                return
            self.point = self.point | {name: best[len(best) // 2]}
            if self.exact:
                return

    def simplify(
        self, plain: Mapping[str, Sequence[Setting]], fits: Callable[[Settings], bool]
    ) -> None:
        """Each value becomes the first of `plain`, or else the shortest decimal, that fits."""
        for name in self.tried:
            value = self.point[name]
            shorter = roundings(value) if isinstance(value, float) else []
            for simpler in (*plain.get(name, ()), *shorter):
                if simpler == value or fits(self.point | {name: simpler}):
                    self.point = self.point | {name: simpler}
                    break

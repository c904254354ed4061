"""The geometry of a line chart: ticks and paths, for a template to draw as SVG."""

import math
from dataclasses import dataclass

from rlparity.model.findings import Plot

WIDTH, HEIGHT = 380, 230
LEFT, RIGHT, TOP, BOTTOM = 58, 368, 10, 190
_LARGEST = 1e300


@dataclass(frozen=True)
class Curve:
    label: str
    path: str
    ends: str
    """The line in words, for a reader who cannot see it."""


@dataclass(frozen=True)
class Chart:
    x_ticks: list[tuple[int, str]]
    y_ticks: list[tuple[int, str]]
    lines: list[Curve]


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: int
    end: int

    @staticmethod
    def over(values: list[float], start: int, end: int, margin: float) -> "_Axis":
        low, high = min(values, default=0.0), max(values, default=1.0)
        if high - low <= 1e-9 * abs(high) + 1 / _LARGEST:
            low, high = low - (abs(low) / 2 or 1), high + (abs(high) / 2 or 1)
        room = margin * (high - low)
        return _Axis(low - room, high + room, start, end)

    def at(self, value: float) -> int:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start))

    def ticks(self, whole: bool = False) -> list[tuple[int, str]]:
        rough = (self.high - self.low) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = max(next(power * k for k in (1, 2, 5, 10) if power * k >= rough), float(whole))
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.at(k * step), f"{k * step:.4g}") for k in steps]


def chart(plot: Plot) -> Chart:
    points = {
        label: list(zip(plot.x, map(float, values), strict=False))
        for label, values in plot.series.items()
    }
    drawn = [point for line in points.values() for point in line if _is_drawable(point)]
    xs = [x for x in plot.x if abs(x) < _LARGEST]
    across = _Axis.over(xs, LEFT, RIGHT, 0.0)
    # Zero is always in view, so that a small gap looks small.
    up = _Axis.over([0.0, *(y for _, y in drawn)], BOTTOM, TOP, 0.05)
    lines = [Curve(label, _path(line, across, up), _ends(line)) for label, line in points.items()]
    return Chart(across.ticks(all(x == round(x) for x in xs)), up.ticks(), lines)


def _is_drawable(point: tuple[float, float]) -> bool:
    return all(abs(coordinate) < _LARGEST for coordinate in point)


def _path(points: list[tuple[float, float]], across: _Axis, up: _Axis) -> str:
    """A non-finite point leaves a gap."""
    path, command = "", "M"
    for point in points:
        if _is_drawable(point):
            path += f"{command}{across.at(point[0])} {up.at(point[1])}"
        command = "L" if _is_drawable(point) else "M"
    return path


def _ends(points: list[tuple[float, float]]) -> str:
    return f"{points[0][1] + 0:.3g} → {points[-1][1] + 0:.3g}" if points else "no points"

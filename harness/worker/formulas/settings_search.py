"""The search for settings under which one output gives another target's numbers."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rlparity.api import Option
from rlparity.model.witness import Setting, Settings
from rlparity.worker.case import Case
from rlparity.worker.compare import paired_gradients
from rlparity.worker.formulas.descent import Descent, relative
from rlparity.worker.observe import Measurement
from rlparity.worker.pairs.cross_pair import CrossPair
from rlparity.worker.pairs.side import WHOLE

CLOSE = 1e-4
"""A fit with a score below this is worth confirming."""


class SettingsSearch:
    def __init__(self, pair: CrossPair, start: Settings, hints: Sequence[float]) -> None:
        """`hints` are numbers that the wanted target uses, tried for every numeric setting."""
        self.pair, self.defaults = pair, pair.now.defaults
        self.pool: list[tuple[Case, Measurement]] = []
        options = pair.now.options
        self.numbers = [name for name, option in options.items() if _is_number(option)]
        self.tried = {
            name: _values(option, hints if name in self.numbers else ())
            for name, option in options.items()
        }
        self.descent = Descent(self._residual, self.tried, self.numbers, self.defaults | start)

    @property
    def score(self) -> float:
        return self.descent.score

    def add(self, cases: Sequence[Case]) -> None:
        seen = self.pair.wanted.see_all([(case, [WHOLE]) for case in cases])
        for case, (old,) in zip(cases, seen, strict=True):
            measured = old.outputs.get(self.pair.wanted.output)
            if measured is not None and measured.finite:
                self.pool.append((case, measured))
        self.descent = Descent(self._residual, self.tried, self.numbers, self.descent.point)

    def simplest(self) -> Settings:
        """Those that differ from the defaults, as few and as short as fit equally well."""
        allowed = 1.001 * self.score + 1e-7

        def fits(point: Settings) -> bool:
            residual = self._residual(point)
            return residual is not None and float(residual.abs().sum()) <= allowed

        self.descent.simplify({name: [value] for name, value in self.defaults.items()}, fits)
        return self.pair.new.subject.overrides(self.descent.point)

    def _residual(self, point: Settings) -> Tensor | None:
        parts = []
        for case, theirs in self.pool:
            trial = self.pair.new.trial(replace(case, settings=point))
            ours = self.pair.new.see(trial, WHOLE).outputs.get(self.pair.output)
            if ours is None or (ours.value.dim() == 0) != (theirs.value.dim() == 0):
                return None
            if self.pair.gradients_only:
                both = [(a.flatten(), b.flatten()) for _, a, b in paired_gradients(theirs, ours)]
                wanted, got = (torch.cat(side) for side in zip(*both, strict=True))
            else:
                wanted, got = (x.flatten() for x in trial.ruler.aligned(theirs.value, ours.value))
            parts.append(relative(wanted, got) / len(got))
        return torch.cat(parts) / len(parts) if parts else None


def _is_number(option: Option) -> bool:
    return any(isinstance(value, float) for value in (option.default, *option.values))


def _values(option: Option, hints: Sequence[float]) -> list[Setting]:
    values = dict.fromkeys([option.default, *hints, *option.values])
    return [value for value in values if value not in option.invalid]

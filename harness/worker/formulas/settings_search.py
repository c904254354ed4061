"""The search for settings under which one output gives another target's numbers."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rlparity.api import Option
from rlparity.families.case import Case, Measurement
from rlparity.model.witness import Setting, Settings
from rlparity.worker.formulas.descent import Descent, relative
from rlparity.worker.rule.differ import Compares
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.sides.remote import RemoteSide

CLOSE = 1e-4
"""A fit with a score below this is worth confirming."""


class SettingsSearch:
    def __init__(
        self,
        examiner: Examiner,
        wanted: RemoteSide,
        output: str,
        compares: Compares,
        start: Settings,
        hints: Sequence[float],
    ) -> None:
        """`hints` are numbers that the wanted target uses, tried for every numeric setting."""
        self.examiner, self.wanted, self.output = examiner, wanted, output
        self.compares: Compares = compares
        self.pool: list[tuple[Trial, Measurement]] = []
        options, point = examiner.subject.target.options, examiner.subject.defaults | start
        numbers = [name for name, option in options.items() if _is_number(option)]
        tried = {k: _values(each, hints if k in numbers else ()) for k, each in options.items()}
        self.descent = Descent(self._residual, tried, numbers, point)

    @property
    def score(self) -> float:
        return self.descent.score

    def add(self, cases: Sequence[Case]) -> None:
        for case in cases:
            measured = self.wanted(case.call(seed=case.seed)).outputs.get(self.output)
            if measured is not None and measured.finite:
                self.pool.append((Trial(self.examiner, case), measured))
        self.descent = replace(self.descent)  # Its scores were those of the smaller pool.

    def refit(self, cases: Sequence[Case]) -> bool:
        self.add(cases)
        self.descent.descend()
        return self.score < CLOSE

    def simplest(self) -> Settings:
        """Those that differ from the defaults, as few and as short as fit equally well."""
        subject, allowed = self.examiner.subject, 1.001 * self.score + 1e-7

        def fits(point: Settings) -> bool:
            residual = self._residual(point)
            return residual is not None and float(residual.abs().sum()) <= allowed

        self.descent.simplify({name: [value] for name, value in subject.defaults.items()}, fits)
        return subject.overrides(self.descent.point)

    def _residual(self, point: Settings) -> Tensor | None:
        parts = []
        for trial, theirs in self.pool:
            ours = trial.under(point).base.outputs.get(self.output)
            if ours is None or (ours.value.dim() == 0) != (theirs.value.dim() == 0):
                return None
            if self.compares == "gradient":
                both = [(a.flatten(), b.flatten()) for _, a, b in theirs.beside(ours)]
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

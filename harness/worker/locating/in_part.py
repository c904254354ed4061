"""Whether a change cures one of two faults: it mends much, and breaks no further check."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from rlparity.families.case import Case
from rlparity.worker.locating.confirming import MOST_SLOTS, Bench
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.trial import Trial
from rlparity.worker.search.fault import Fault
from rlparity.worker.sides.local import Change

OWN_CASES = 6
LARGEST = 20_000
LEAST_ENTRIES, LEAST_CASES = 8, 3
"""What it must mend. An edit may fit one number by chance, but not so many."""
SPOILT_WEIGHS = 2
"""Two faults may cancel in an entry, which the cure of one then turns wrong."""


class Wrong(NamedTuple):
    checks: set[str]
    entries: Tensor
    """Of the gradient, or else of the output."""


class PartBench(Bench):
    """Edits are first tried on the witness, which is too small to show more than one fault."""

    def __init__(self, fault: Fault, witness: Mismatch) -> None:
        super().__init__(fault, witness)
        self.failures = [witness]

    def mends_the_failures(self, change: Change) -> bool:
        return super().mends_the_failures(change) and self._mends_much(change, self._own)

    def is_confirmed(self, change: Change) -> bool:
        return self._mends_much(change, self._own + self._fresh_ones)

    def _mends_much(self, change: Change, trials: list[tuple[Trial, Wrong]]) -> bool:
        entries = checks = 0
        for trial, before in trials:
            with change():
                after = self._wrong_on(trial.afresh(self.examiner))
            if not after.checks <= before.checks:
                return False
            mended, spoilt = before.entries & ~after.entries, after.entries & ~before.entries
            entries += int(mended.sum()) - SPOILT_WEIGHS * int(spoilt.sum())
            checks += after.checks < before.checks
        return entries >= LEAST_ENTRIES or checks >= LEAST_CASES

    @cached_property
    def _own(self) -> list[tuple[Trial, Wrong]]:
        """Both kinds: a second fault may act on all the small cases, or on all the large."""
        alike = (m for m in self.fault.members if m.settings == self.fault.lead.settings)
        cases = [m.trial().case for m in {m.number: m for m in alike}.values()]
        small = [each for each in cases if each.mask.numel() <= MOST_SLOTS]
        large = [each for each in cases if MOST_SLOTS < each.mask.numel() <= LARGEST]
        return self._as_they_are(small[: 2 * OWN_CASES] + large[:1])

    @cached_property
    def _fresh_ones(self) -> list[tuple[Trial, Wrong]]:
        return self._as_they_are(self._fresh)

    def _as_they_are(self, cases: list[Case]) -> list[tuple[Trial, Wrong]]:
        trials = (Trial(self.examiner, each) for each in cases)
        return [(each, self._wrong_on(each)) for each in trials]

    def _wrong_on(self, trial: Trial) -> Wrong:
        output = self.fault.lead.output
        checks = {each.check for each in self.as_grave(trial) if each.output == output}
        seen = trial.base.outputs.get(output)
        predicted = trial.predicted(output) if checks and trial.tokens else None
        if seen is None or predicted is None:
            return Wrong(checks, torch.tensor(False))
        if predicted.weights is None:
            return Wrong(
                checks, trial.ruler.off_values(seen.value, predicted.value, predicted.scale)
            )
        off = trial.ruler.off_gradient(seen, predicted)
        return Wrong(checks, off[1] if off else torch.tensor(False))

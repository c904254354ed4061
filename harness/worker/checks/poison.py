"""NaN, an infinity or −100 in a masked slot reaches nothing."""

from collections.abc import Iterable
from typing import Self

from rlparity.families.case import Case, Variant
from rlparity.families.transformations import Transformations
from rlparity.worker.cases.saved import SavedBatch
from rlparity.worker.checks import padding
from rlparity.worker.probes.law import Law
from rlparity.worker.probes.probe import Check, Conduct, Effort
from rlparity.worker.rule.trial import Trial

POISONS = ("nan", "-inf", "inf", "-100")


class Poisoned(Law):
    """One field at a time: a NaN log-ratio zeroes clamp's gradient, hiding an infinite factor."""

    check = "poison"
    numeric = False
    explainable = forbids_leaks = True
    joins = 2

    field: str
    poison: str

    @classmethod
    def of(cls, trial: Trial, effort: Effort) -> Iterable[Self]:
        names, seed = trial.transform.poisonable(trial.case, trial.base.read), trial.case.seed
        if effort is Effort.SAMPLE:
            return [cls(names[seed % len(names)], POISONS[seed // len(names) % 4])] if names else []
        poisons = POISONS if effort is Effort.EVERY else (POISONS[0], POISONS[1 + seed % 3])
        return [cls(name, poison) for name in names for poison in poisons]

    def can_vary(self, trial: Trial) -> bool:
        return trial.has_padding and trial.case.origin is None  # A saved batch keeps its filler.

    def variant(self, case: Case, transform: Transformations) -> Variant:
        call = transform.with_filler(case, self.field, float(self.poison)).call()
        return Variant(f"with {self.poison} in the masked slots of {self.field}", call)

    def is_sized_on(self, batch: SavedBatch) -> bool:
        """It might have shown on the filler that the host replaced."""
        return not batch.had_non_finite_filler


def why_not(conduct: Conduct) -> str | None:
    reads = any(spec.axis == "slot" and spec.poison for spec in conduct.fields)
    return padding.why_not(conduct) or (None if reads else "it reads nothing in masked slots")


CHECK = Check([Poisoned], why_not)

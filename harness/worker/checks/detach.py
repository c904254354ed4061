"""No gradient reaches a frozen input that happens to require one, or that is refused."""

from collections.abc import Iterable, Iterator
from typing import Self

from rlparity.causes.cause import Explanation
from rlparity.families.case import Case, Variant
from rlparity.families.transformations import Transformations
from rlparity.worker.probes.probe import Check, Conduct, Effort, Probe, Verdict
from rlparity.worker.rule.differ import Quantity
from rlparity.worker.rule.trial import Trial
from rlparity.worker.sides.prediction import Prediction
from rlparity.worker.targets.subject import Subject


class Detach(Probe):
    check = "detach"
    of_the_data = False

    @classmethod
    def of(cls, trial: Trial, effort: Effort) -> Iterable[Self]:
        return [cls()] if effort.includes_costly(trial) else []

    def can_vary(self, trial: Trial) -> bool:
        return bool(_frozen(trial))

    def variant(self, case: Case, transform: Transformations) -> Variant:
        call = case.call(watch_frozen=True, may_refuse=True)
        return Variant("with frozen inputs that require grad", call)

    def compares_versions(self, old: Subject, new: Subject) -> bool:
        return True

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        if not self.can_vary(trial) or not trial.base.outputs[output].gradients:
            return
        _, seen = trial.varied(self, lambda: self.variant(trial.case, trial.transform))
        if seen.declined:
            return
        gradients = seen.outputs[output].gradients if output in seen.outputs else {}
        reached = ", ".join(k for k in _frozen(trial) if k in gradients and gradients[k].any())
        found, exhibits = Quantity("gradient", reached), ((trial.size, seen),)
        yield self.mismatch(trial, output, found, exhibits) if reached else self.check

    def expected(self, trial: Trial, output: str, causes: Explanation) -> Prediction | None:
        return None


def _frozen(trial: Trial) -> list[str]:
    return [s.name for s in trial.family.fields if s.role == "frozen" and s.name in trial.base.read]


def why_not(conduct: Conduct) -> str | None:
    if not conduct.gradients:
        return "it gives no gradient"
    frozen = any(spec.role == "frozen" for spec in conduct.fields)
    return None if frozen else "it reads nothing that should be frozen"


CHECK = Check([Detach], why_not, "detached")

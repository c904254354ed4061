"""Two routes to one formula agree."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self

from rlparity.causes.cause import Explanation
from rlparity.families.case import Case, Variant
from rlparity.families.transformations import Transformations
from rlparity.worker.probes.law import Law
from rlparity.worker.probes.probe import Check, Conduct, Effort, Verdict
from rlparity.worker.rule.differ import Compares
from rlparity.worker.rule.trial import Trial
from rlparity.worker.targets.subject import Subject


class ThroughTwin(Law):
    check = "twin"

    twin: str

    @classmethod
    def of(cls, trial: Trial, effort: Effort) -> Iterable[Self]:
        twins = trial.subject.twins.values()
        return (
            cls(each.name) for each in twins if not each.costly or effort.includes_costly(trial)
        )

    def can_vary(self, trial: Trial) -> bool:
        twin, settings = trial.subject.twins.get(self.twin), trial.case.settings
        return twin is not None and (
            not twin.when or twin.when(trial.subject.all_settings(settings))
        )

    def variant(self, case: Case, transform: Transformations) -> Variant:
        return Variant(f"through {self.twin}", case.call(twin=self.twin))

    def compares(self, trial: Trial) -> Compares:
        return trial.subject.twins[self.twin].compares

    def compares_versions(self, old: Subject, new: Subject) -> bool:
        return all((twin := each.twins.get(self.twin)) and twin.own_code for each in (old, new))

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        if not self.can_vary(trial):
            return
        judged = trial
        if trial.subject.twins[self.twin].on_policy:
            judged = trial.related("on policy", lambda: trial.transform.on_policy(trial.case))
        if output not in judged.base.outputs:
            return
        if judged.has_empty_row and self.observe(judged)[1].is_broken(output):
            return  # The twin's own `empty` check speaks of this.
        for verdict in super().judge(judged, output, ()):
            if isinstance(verdict, str) or self.only_the_case_is_faulty(judged, output, causes):
                yield self.check
            else:
                yield replace(verdict, trial=lambda: trial)


def why_not(conduct: Conduct) -> str | None:
    return None if conduct.subject.twins else "it has no second route"


CHECK = Check([ThroughTwin], why_not)

"""Settings that should change only speed or memory leave the gradient as it is."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self

from rlparity.causes.cause import Explanation
from rlparity.families.case import Case, Variant
from rlparity.families.transformations import Transformations
from rlparity.worker.probes.law import Law
from rlparity.worker.probes.probe import Check, Conduct, Effort, Verdict
from rlparity.worker.rule.trial import Trial


class DefaultLayout(Law):
    check = "layout"
    telling = is_another_batch = True

    options: str
    """Those of the layout, separated by spaces."""

    @classmethod
    def of(cls, trial: Trial, effort: Effort) -> Iterable[Self]:
        trainer = trial.subject.target.trainer
        return [cls(" ".join(trainer.layouts))] if trainer and trainer.layouts else []

    def can_vary(self, trial: Trial) -> bool:
        return any(name in trial.case.settings for name in self.options.split())

    def variant(self, case: Case, transform: Transformations) -> Variant:
        changed = [name for name in self.options.split() if name in case.settings]
        plain = {name: value for name, value in case.settings.items() if name not in changed}
        label = f"with the default {' and '.join(changed)}"
        return Variant(label, replace(case, settings=plain).call())

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        # What raises in the default layout is a finding of the cases that have it.
        if self.can_vary(trial) and self.observe(trial)[1].raised is None:
            for verdict in super().judge(trial, output, causes):
                is_known = verdict != self.check and self.only_the_case_is_faulty(
                    trial, output, causes
                )
                yield self.check if is_known else verdict


def why_not(conduct: Conduct) -> str | None:
    trainer = conduct.subject.target.trainer
    if (run := conduct.subject.run) and trainer:
        changed = conduct.subject.overrides(run.settings).keys() & trainer.layouts
        return None if changed else "the run has the default layout"
    return None if trainer and trainer.layouts else "it has no setting for speed or memory alone"


CHECK = Check([DefaultLayout], why_not)

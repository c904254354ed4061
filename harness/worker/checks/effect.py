"""A setting that the formula depends on changes the result, and a loss trains something."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self

import torch

from rlparity.causes.cause import Explanation
from rlparity.families.case import Measurement
from rlparity.model.witness import Settings
from rlparity.worker.probes.probe import Check, Conduct, Effort, Probe, Verdict
from rlparity.worker.rule.differ import Quantity, differ
from rlparity.worker.rule.trial import Trial
from rlparity.worker.targets.subject import Subject

FIRST_CASES = 2


class Effect(Probe):
    check = "effect"
    of_the_data = False

    option: str

    @classmethod
    def of(cls, trial: Trial, effort: Effort) -> Iterable[Self]:
        run, settings = trial.subject.run, trial.case.settings
        if run is None:  # Each value meets the first fixed cases alone, and a spare one thoroughly.
            is_its_case = trial.case.seed <= FIRST_CASES or effort is Effort.THOROUGH
            return map(cls, settings) if len(settings) == 1 and is_its_case else ()
        names = run.given if effort.includes_costly(trial) else ()
        return [cls(name) for name in names if name in settings]

    def otherwise(self, subject: Subject, settings: Settings) -> Settings | None:
        """The settings with another value for this one, if it has any."""
        option = subject.target.options[self.option]
        now = settings.get(self.option, option.default)
        others = [option.default, *option.values]
        if isinstance(now, int | float):
            others.append(not now if isinstance(now, bool) else now / 2 or 0.5)
        changes = ({self.option: each} for each in others if each != now and (each or now))
        return next((subject.overrides(settings | each) for each in changes), None)

    def varied_trial(self, trial: Trial) -> Trial | None:
        settings = self.otherwise(trial.subject, trial.case.settings)
        return None if settings is None else trial.kept_under(settings)

    def moves(self, trial: Trial, output: str) -> bool | None:
        """By any amount at all. None if it gives no result under one of the two values."""
        other = self.varied_trial(trial)
        one, two = (each.base.outputs.get(output) if each else None for each in (trial, other))
        return None if one is None or two is None else not _identical(one, two)

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        subject, other = trial.subject, self.varied_trial(trial)
        if other is None or not subject.depends(output, trial.case.settings, other.case.settings):
            return
        if (moves := self.moves(trial, output)) or (causes and _agrees(trial, output, causes)):
            yield self.check
        elif moves is False and _should_move(trial, other, output):
            found = self.mismatch(trial, output, Quantity("value", self.option))
            # Among a run's many settings, each that is ignored is a finding of its own.
            kept = {self.option: trial.case.settings.get(self.option)} if subject.run else {}
            yield replace(found, kept=kept)


class Trains(Probe):
    """Where there is no reference to say so: a loss that follows the policy has a gradient."""

    check = "effect"
    name = "trains"
    outputs = "main"

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        seen, is_claimed = trial.base.outputs[output], trial.subject.target.claims[output].reference
        trained = [
            k for k in trial.base.differentiated if trial.family.by_name[k].role == "trained"
        ]
        is_a_loss = output.startswith("loss") and seen.value.dim() == 0 and seen.finite
        if is_claimed or seen.gradients or not (trained and is_a_loss):
            return
        moved = trial.nudged.base.outputs.get(output)
        if moved is not None and not torch.equal(moved.value, seen.value):
            yield self.mismatch(trial, output, Quantity("value", ", ".join(trained)))


def _should_move(trial: Trial, other: Trial, output: str) -> bool:
    """The result, which is the same under both, follows one reference and not the other."""
    both = [(each, each.predicted(output)) for each in (trial, other)]
    if any(p is None or each.ruler.is_on_an_edge(p) for each, p in both):
        return False
    agrees = [_agrees(each, output) for each in (trial, other)]
    # Outside a run `other` has the default, and to depart from that is a fault of the defaults.
    return agrees == [False, True] or (agrees == [True, False] and trial.subject.run is not None)


def _agrees(trial: Trial, output: str, causes: Explanation = ()) -> bool:
    predicted = trial.predicted(output, causes)
    return bool(predicted and not differ(trial, output, trial.base.outputs[output], predicted))


def _identical(one: Measurement, two: Measurement) -> bool:
    pairs = [(one.value, two.value), *((a, b) for _, a, b in one.beside(two))]
    return all(torch.equal(a, b) for a, b in pairs)


def why_not(conduct: Conduct) -> str | None:
    subject = conduct.subject
    if subject.run is not None:
        return "the run sets no key that its formula depends on"
    alone = ({name: each} for name, o in subject.target.options.items() for each in o.values)
    if any(subject.depends(output, each, {}) for each in alone for output in subject.results):
        return None
    return "it has no setting that a reference depends on"


CHECK = Check([Effect, Trains], why_not, asserts="a change")

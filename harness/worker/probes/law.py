"""A law compares a target with itself: a variant of a case must give the case's numbers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from rlparity.causes.cause import Explanation
from rlparity.families.case import Measurement, Variant
from rlparity.worker.probes.allowance import expectations
from rlparity.worker.probes.probe import Probe, Verdict, failed_to_run
from rlparity.worker.rule.differ import Compares, Quantity, differ, off_every_edge
from rlparity.worker.rule.trial import Trial
from rlparity.worker.sides.side import Observation
from rlparity.worker.targets.subject import Subject


class Law(Probe):
    """A subclass gives `check` and `variant`."""

    numeric = True
    is_another_batch: ClassVar[bool] = False
    """Its variant is like any case: raising on it fails `runs`, and `upgrade` needs none."""
    joins: ClassVar[int | None] = None
    """Its turn in the call that several laws share, if it takes part."""

    def compares(self, trial: Trial) -> Compares:
        return "both"

    def owns_exception(self, trial: Trial) -> bool:
        return not self.is_another_batch

    def compares_versions(self, old: Subject, new: Subject) -> bool:
        return not self.is_another_batch

    def observe(self, trial: Trial) -> tuple[Variant, Observation]:
        return trial.varied(self, lambda: self.variant(trial.case, trial.transform))

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        if not (self.can_vary(trial) and trial.base.outputs[output].finite):
            return
        variant, observation = self.observe(trial)
        exhibits = trial.exhibit, (variant.label, observation)
        found: Quantity | None = Quantity("exception")
        if output in observation.outputs:
            found = off_every_edge(trial, lambda each: self._moved(each, output, causes))
            if found is None and self.forbids_leaks:
                found = leak(trial, output, causes, variant, observation)
        elif observation.raised is None or output != trial.subject.main_output:
            return
        elif not self.owns_exception(trial):
            yield failed_to_run(self, trial, output, "exception", exhibits[1])
            return
        if found is None:
            yield self.check
        else:
            mismatch = self.mismatch(trial, output, found, exhibits)
            yield replace(mismatch, raised_in=observation.raised_in)

    def compared(self, trial: Trial, output: str) -> tuple[Measurement, Measurement] | None:
        variant, observation = self.observe(trial)
        seen, base = observation.outputs.get(output), trial.base.outputs.get(output)
        return (variant.restored(seen), base) if seen and base else None

    def _moved(self, trial: Trial, output: str, causes: Explanation) -> Quantity | None:
        how = self.compares(trial), not self.forbids_leaks
        return difference(trial, output, causes, *self.observe(trial), *how)

    def only_the_case_is_faulty(self, trial: Trial, output: str, causes: Explanation) -> bool:
        """Whether the variant takes another route through the code, which lacks the last fault."""
        variant, observation = self.observe(trial)
        faulty, seen = trial.predicted(output, causes), observation.outputs.get(output)
        if not causes or faulty is None or seen is None:
            return False
        agrees = trial.ruler.agrees
        its_own = variant if trial.is_step else None
        sounder = (trial.predicted(output, each, its_own) for each in ((), causes[:-1]))
        return agrees(trial.base.outputs[output], faulty) and any(
            each and agrees(seen, each) for each in sounder
        )


def difference(
    trial: Trial,
    output: str,
    causes: Explanation,
    variant: Variant,
    observation: Observation,
    compares: Compares = "both",
    masked: bool = False,
) -> Quantity | None:
    base, seen = trial.base.outputs.get(output), observation.outputs.get(output)
    if base is None or seen is None:
        return Quantity("exception")
    # Two steps whose advantages differ are each held to their own: that is another output's fault.
    if (causes or trial.subject.is_update(output)) and (
        moved := trial.predicted(output, causes, variant)
    ):
        ruler, before = (
            replace(trial.ruler, mask=variant.call.mask),
            trial.predicted(output, causes),
        )
        as_predicted = (seen.finite and ruler.agrees(seen, moved)) or not moved.finite
        if as_predicted and before and trial.ruler.agrees(base, before):
            return None
    if (sound := trial.predicted(output)) and not sound.finite:
        # The formula itself is undefined here, as the std of one token is: any value will do.
        if compares == "value":
            return None
        compares = "gradient"
    seen = variant.restored(seen)
    found = [
        differ(trial, output, base, seen, compares, causes=causes, expected=expected, masked=masked)
        for expected in expectations(trial, output, causes, variant, observation)
    ]
    return found[0] if all(found) else None


def leak(
    trial: Trial, output: str, causes: Explanation, variant: Variant, observation: Observation
) -> Quantity | None:
    """A gradient in the variant's masked slots is lost when it is laid out like the case."""
    ruler = replace(trial.ruler, mask=variant.call.mask)
    moved = trial.predicted(output, causes, variant) if causes else None
    name = ruler.leaking_gradient(observation.outputs[output], moved)
    return Quantity("gradient", name) if name else None

"""The unshrunk cases on which an explanation is tried, and how well it does on them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from rlparity.causes.cause import Explanation
from rlparity.worker.diagnosis.numbers import value_fits
from rlparity.worker.probes.probe import Mismatch, Probe
from rlparity.worker.rule.trial import Trial
from rlparity.worker.sides.prediction import UNDEFINED


@dataclass(frozen=True)
class Sample:
    trial: Trial
    probe: Probe
    failed: frozenset[str]
    held: frozenset[str]

    @property
    def is_off_the_reference(self) -> bool:
        return bool(self.failed) and not self.probe.telling


@dataclass(frozen=True)
class Vote:
    """Of an explanation under which every check that held still holds."""

    checks: Counter[str]
    """The failures that it accounts for, by check."""
    cases: int
    """The cases on which it accounts for both value and gradient."""


class Evidence:
    def __init__(
        self, output: str, trials: Iterable[Trial], probes: Sequence[Probe], allowed: Explanation
    ) -> None:
        self.output, self.allowed = output, allowed
        self.samples = []
        for trial in trials:
            for probe in probes:
                verdicts = probe.rerun(trial, output, allowed)
                held = frozenset(v for v in verdicts if isinstance(v, str))
                # No cause predicts an exception, so it is another fault's.
                failed = frozenset(
                    v.check for v in verdicts if isinstance(v, Mismatch) and v.numeric
                )
                if held or failed:
                    self.samples.append(Sample(trial, probe, failed, held))
        self.failures = Counter(check for sample in self.samples for check in sample.failed)

    @cached_property
    def telling(self) -> list[Sample]:
        """The first two failures of each probe. What mends none of them is not tried further."""
        seen: Counter[Probe] = Counter()
        failing = [sample for sample in self.samples if sample.failed]
        return [s for s in failing if seen.update([s.probe]) or seen[s.probe] <= 2]

    def holds(self, sample: Sample, causes: Explanation) -> frozenset[str]:
        try:
            verdicts = sample.probe.rerun(sample.trial, self.output, self.allowed + causes)
        except UNDEFINED:
            return frozenset()
        return frozenset(verdict for verdict in verdicts if isinstance(verdict, str))

    def may_mend(self, causes: Explanation) -> bool:
        """A quick test, without gradients wherever the value already tells."""
        for sample in self.telling:
            # A cause that keeps the value may still be the whole reason for the gradient.
            if "value" in sample.failed and sample is not self.telling[0]:
                if value_fits(sample.trial, self.output, self.allowed + causes):
                    return True
            elif sample.failed & self.holds(sample, causes):
                return True
        return False

    def vote(self, causes: Explanation) -> Vote | None:
        checks: Counter[str] = Counter()
        cases = 0
        for sample in self.samples:
            held = self.holds(sample, causes)
            if sample.held - held:
                return None
            checks.update(sample.failed & held)
            cases += sample.is_off_the_reference and sample.failed <= held
        return Vote(checks, cases)

    def is_complete(self, vote: Vote) -> bool:
        return vote.checks == self.failures

    def is_convincing(self, vote: Vote, least: int) -> bool:
        """A second fault spoils some cases or checks: most cases, or all of a check, will do."""
        failing = sum(s.is_off_the_reference for s in self.samples)
        return (vote.cases >= least and 2 * vote.cases >= failing) or any(
            least <= mended == self.failures[check] for check, mended in vote.checks.items()
        )

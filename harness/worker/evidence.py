"""The unshrunk cases on which an explanation is tried, and how well it does on them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from rlparity.worker.cause import Explanation
from rlparity.worker.probes import PROBES, judge
from rlparity.worker.trial import Trial

# Whatever a candidate does to a reference may make it undefined: then it does not fit.
UNDEFINED = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class Sample:
    trial: Trial
    probe: str
    failed: frozenset[str]
    held: frozenset[str]


@dataclass(frozen=True)
class Vote:
    mended: Counter[str]
    """Failures that the explanation accounts for, by check."""
    broken: int
    """Checks that held and no longer do."""


class Evidence:
    def __init__(
        self, output: str, trials: Iterable[Trial], probes: Sequence[str], allowed: Explanation
    ) -> None:
        self.output, self.allowed = output, allowed
        self.samples = []
        for trial in trials:
            for probe in probes:
                verdicts = judge(trial, probe, output, allowed)
                held = frozenset(v for v in verdicts if isinstance(v, str))
                failed = frozenset(v.check for v in verdicts if not isinstance(v, str)) & set(
                    PROBES[probe.partition(":")[0]].checks
                )
                if held or failed:
                    self.samples.append(Sample(trial, probe, failed, held))
        self.failures = Counter(check for sample in self.samples for check in sample.failed)

    @cached_property
    def telling(self) -> list[Sample]:
        """The first two failures of each probe. What mends none of them is not tried further."""
        seen: Counter[str] = Counter()
        failing = [sample for sample in self.samples if sample.failed]
        return [s for s in failing if seen.update([s.probe]) or seen[s.probe] <= 2]

    def holds(self, sample: Sample, causes: Explanation) -> frozenset[str]:
        try:
            verdicts = judge(sample.trial, sample.probe, self.output, self.allowed + causes)
        except UNDEFINED:
            return frozenset()
        return frozenset(verdict for verdict in verdicts if isinstance(verdict, str))

    def vote(self, causes: Explanation) -> Vote:
        mended: Counter[str] = Counter()
        for sample in self.samples:
            held = self.holds(sample, causes)
            if sample.held - held:
                return Vote(mended, broken=1)
            mended.update(sample.failed & held)
        return Vote(mended, broken=0)

    def is_complete(self, vote: Vote) -> bool:
        return not vote.broken and vote.mended == self.failures

    def is_convincing(self, vote: Vote, least: int) -> bool:
        """A second fault spoils some cases, so most of one check's failures are enough."""
        return not vote.broken and any(
            mended >= least and 2 * mended >= self.failures[check]
            for check, mended in vote.mended.items()
        )

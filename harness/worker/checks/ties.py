"""A group of equal rewards gets advantage 0."""

from collections.abc import Iterator

from rlparity.causes.cause import Explanation
from rlparity.model.checks import Severity
from rlparity.references.core.conventions import parts
from rlparity.worker.probes.probe import Check, Conduct, Probe, Verdict
from rlparity.worker.rule.differ import Quantity, largest_on_ties, zero_on_ties
from rlparity.worker.rule.trial import Trial
from rlparity.worker.targets.listing import claimed_references

LIKE_SIGNAL = 0.25
"""An advantage of this size, from rewards between 0 and 1, trains the policy as a real one does."""


class Ties(Probe):
    check = "ties"

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        predicted = trial.predicted(output)
        zero = predicted and zero_on_ties(trial, trial.base.outputs[output], predicted)
        if zero:
            yield self.check
        elif zero is not None and predicted:
            seen = trial.base.outputs[output]
            is_large = largest_on_ties(trial, seen, predicted) >= LIKE_SIGNAL
            is_large = is_large and _is_rounding(trial, output)
            severity: Severity | None = "wrong" if is_large else None
            yield self.mismatch(trial, output, Quantity("value"), severity=severity)


def _is_rounding(trial: Trial, output: str) -> bool:
    """Anything else is a fault of the formula, which `value` reports."""
    exact = trial.related("exact", lambda: trial.transform.with_exact_rewards(trial.case))
    seen, predicted = exact.base.outputs.get(output), exact.predicted(output)
    return bool(seen and predicted and largest_on_ties(exact, seen, predicted) < LIKE_SIGNAL)


def why_not(conduct: Conduct) -> str | None:
    claimed = (part for each in claimed_references(conduct.subject) for _, part in parts(each))
    grouped = any(part.family == "groups" for part in claimed)
    return None if grouped else "it claims no advantage within groups"


CHECK = Check([Ties], why_not, occasion="with equal rewards in a group")

"""Each claimed output's gradient equals the reference's. The probes of `value` judge it."""

from rlparity.worker.checks import value
from rlparity.worker.probes.probe import Check, Conduct


def why_not(conduct: Conduct) -> str | None:
    lacking = None if conduct.gradients else "it gives no gradient"
    return value.why_no_reference(conduct) or lacking


CHECK = Check(value.CHECK.probes, why_not)

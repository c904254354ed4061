"""Each claimed output's gradient equals the reference's. The probes of `value` judge it."""

from rlparity.worker.checks import value
from rlparity.worker.probes.probe import Check, Conduct


def why_not(conduct: Conduct) -> str | None:
    return value.why_not(conduct) or (None if conduct.gradients else "it gives no gradient")


CHECK = Check(value.CHECK.probes, why_not)

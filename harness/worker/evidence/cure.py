"""A finding's line, and the remedies that were run and removed it."""

import math
import os
from contextlib import suppress
from dataclasses import replace

from rlparity.model.checks import Severity
from rlparity.model.findings import Finding, Remedy
from rlparity.model.requests import TIMEOUT_VARIABLE, Plan
from rlparity.worker.cases.shrink import LONG_HISTORY
from rlparity.worker.locating.avoiding import settings_that_avoid
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.locating.forking import last_in_a_fork
from rlparity.worker.locating.locate import Located, locate_fault
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.ranks.launcher import Launcher
from rlparity.worker.search.fault import Fault
from rlparity.worker.sides.side import AdapterError

LONGEST_SECONDS = 30.0


def is_worth_a_cure(fault: Fault, severity: Severity, shown: Mismatch, plan: Plan) -> bool:
    if severity == "note" and fault.lead.severity != "wrong":
        return False
    if plan.run and severity != "wrong":
        return False
    return len(shown.trial().case.earlier) <= LONG_HISTORY  # Each try would repeat them all.


def located_on(bench: Bench, plan: Plan) -> Located:
    shown = bench.failures[-1]
    located = Located(shown.exhibits[-1][1].raised_at)
    # A step runs in its ranks, and a GPU does not survive a fork.
    if not shown.trial().is_step and plan.device == "cpu":
        Launcher.on_progress()  # The search for a cure is not held against the target's time limit.
        located = last_in_a_fork(locate_fault(bench), located, _seconds(plan))
        Launcher.on_progress()
    return located


def with_a_cure(finding: Finding, bench: Bench, located: Located) -> Finding:
    settings = None
    with suppress(AdapterError):
        settings = settings_that_avoid(bench)
    return replace(
        finding,
        line=located.line,
        inner_line=located.inner_line,
        tied_lines=located.tied_lines,
        remedy=Remedy(settings=settings, patch=located.patch),
    )


def _seconds(plan: Plan) -> float:
    of_the_budget = math.inf if plan.seconds is None else max(plan.seconds, 1.0)
    return min(LONGEST_SECONDS, of_the_budget, float(os.environ.get(TIMEOUT_VARIABLE, "inf")) / 2)

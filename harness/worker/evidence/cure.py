"""A finding's line, and the remedies that were run and removed it."""

from dataclasses import replace

from rlparity.model.findings import Finding, Remedy
from rlparity.worker.isolation import can_fork
from rlparity.worker.locating.avoiding import settings_that_avoid
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.locating.forking import last_in_a_fork
from rlparity.worker.locating.locate import Located, locate_fault
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.search.fault import Fault


def with_a_cure(finding: Finding, fault: Fault, shown: Mismatch) -> Finding:
    if finding.severity == "note" and fault.lead.severity != "wrong":
        return finding
    bench, trial, located = Bench(fault, shown), shown.trial(), Located()
    # A step runs in its ranks, and a GPU does not survive a fork.
    if not trial.is_step and trial.examiner.side.device == "cpu":
        results = locate_fault(bench)
        located = last_in_a_fork(results, located) if can_fork() else next(results)
    return replace(
        finding,
        line=located.line,
        inner_line=located.inner_line,
        tied_lines=located.tied_lines,
        remedy=Remedy(settings=settings_that_avoid(bench), patch=located.patch),
    )

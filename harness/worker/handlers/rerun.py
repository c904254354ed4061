"""What the script of a finding in a training step calls."""

from dataclasses import replace
from typing import Any

from rlparity.causes import restore_causes
from rlparity.model.findings import StoredCause
from rlparity.model.requests import FileSource, Release, Source, UpstreamSource
from rlparity.model.witness import Array, Settings, StoredCase
from rlparity.worker.cases.storing import restore_case
from rlparity.worker.evidence.summary import summarise
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.search.table import parse_probe
from rlparity.worker.targets.loading import load_suite


def rerun_step(
    target: str,
    rollouts: dict[str, Array],
    settings: Settings,
    *,
    source: dict[str, Any],
    output: str,
    check: str,
    probe: str,
    allowed: list[dict[str, Any]],
    case: dict[str, Any],
) -> None:
    """Runs one case of a step, and raises AssertionError for as long as it fails the check."""
    subject = load_suite(_source(source)).subject(target)
    stored = StoredCase(batch=rollouts, settings=settings, **case)
    trial = Trial(Examiner(subject), restore_case(subject, stored))
    causes = restore_causes([StoredCause(**each) for each in allowed])
    verdicts = parse_probe(probe).rerun(trial, output, causes)
    for found in verdicts:
        if isinstance(found, Mismatch) and found.check == check:
            raise AssertionError(summarise(found, found.expected(causes), bool(causes)))
    if not verdicts:
        why = trial.base.raised or trial.base.declined or "a call was declined"
        raise RuntimeError(f"the case cannot be judged: {why}")


def _source(given: dict[str, Any]) -> Source:
    if "path" in given:
        return FileSource(**given)
    return replace(UpstreamSource(**given), release=Release(**given["release"]))

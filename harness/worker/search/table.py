"""Running the checks of the table on a case, and what each of them came to."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, replace
from importlib import import_module

from rlparity.model.checks import CHECKS
from rlparity.model.run import Outcome, Result
from rlparity.worker.checks.empty import Empty
from rlparity.worker.checks.runs import Runs
from rlparity.worker.probes.joint import JointLaws
from rlparity.worker.probes.probe import Check, Conduct, Effort, Mismatch, Probe, Verdict
from rlparity.worker.rule.trial import Input, Trial
from rlparity.worker.sides.local import LocalSide
from rlparity.worker.targets.loading import SuiteError

TABLE: dict[str, Check] = {
    name: import_module(f"rlparity.worker.checks.{name}").CHECK for name in CHECKS
}
PROBES = {kind.name: kind for check in TABLE.values() for kind in check.probes}


class Whole(Probe):
    """The case as it is. It judges nothing, but two versions are compared on it."""

    check = "value"
    name = "whole"
    everyday = True


def parse_probe(stored: str) -> Probe:
    """The only place that reads what `Probe.stored` wrote."""
    name, _, arguments = stored.partition(":")
    kind = Whole if name == Whole.name else PROBES.get(name)
    if kind is None:
        raise SuiteError(f"the witness is of the probe {name!r}, which this rlparity does not have")
    count = len(fields(kind))
    return kind(*arguments.rsplit(":", count - 1)[:count])


def probes_for(trial: Trial, effort: Effort) -> list[Probe]:
    kinds = (kind for kind in PROBES.values() if trial.input in kind.inputs)
    without = dict(trial.family.without)
    return [each for kind in kinds if kind.check not in without for each in kind.of(trial, effort)]


def examine(
    trial: Trial, effort: Effort, joint: JointLaws | None = None, only: str | None = None
) -> Iterator[Verdict]:
    """Every verdict on a case. If an empty row breaks it, the rest see it with that row filled."""
    partly_empty = trial.has_empty_row and trial.input in (Input.ORDINARY, Input.EXTREME)
    if partly_empty and any(map(trial.base.is_broken, trial.subject.results)):
        if trial.input is Input.ORDINARY:
            yield from _on_each_output(trial, Empty(), only)
        trial = trial.filled
    if trial.base.declined:
        return
    probes = [probe for probe in probes_for(trial, effort) if probe.takes(trial)]
    holding = joint.holding(trial, probes) if joint and effort is Effort.SAMPLE else []
    for probe in probes:
        for verdict in [probe.check] if probe in holding else _on_each_output(trial, probe, only):
            if joint and isinstance(verdict, Mismatch):
                joint.note_failure(trial, probe)
            yield verdict


def _on_each_output(trial: Trial, probe: Probe, only: str | None) -> Iterator[Verdict]:
    outputs = [trial.subject.main_output]
    if probe.outputs != "main" and trial.base.raised is None:
        outputs = list(trial.base.outputs) if probe.outputs == "all" else trial.subject.results
    for output in outputs:
        if only in (None, output):
            yield from probe.verdicts(trial, output)


def results(side: LocalSide, judged: Counter[str], failed: set[str], ran: bool) -> list[Result]:
    """`judged` counts the cases on which each check gave a verdict. No verdict is never a pass."""
    subject, found = side.subject, []
    read = [spec for spec in subject.target.family.fields if spec.name in side.read or not ran]
    conduct = Conduct(subject, read, side.gave_gradient or not ran, side.gave_slots or not ran)
    for name, check in TABLE.items():
        outcome: Outcome = "fail" if name in failed else "pass"
        reason = None
        if not judged[name]:
            exempt = subject.target.exempt.get(name)
            reason = dict(subject.target.family.without).get(name) or check.why_not(conduct)
            reason = f"exempt: {exempt}" if exempt else reason
            outcome = "not_applicable" if reason else "not_reached"
            reason = reason or "no case that this check can judge ran"
        found.append(
            Result(
                target=subject.id,
                version=subject.version,
                check=name,
                outcome=outcome,
                cases=judged[name],
                reason=reason,
            )
        )
    return _incomplete(found, side.adapter_failure) if side.adapter_failure else found


def _incomplete(found: list[Result], why: str) -> list[Result]:
    """What did not fail may yet on the cases that did not run. One result at least must say so."""
    open_checks = {each.check for each in found if each.outcome in ("pass", "not_reached")}
    return [
        replace(each, outcome="error", reason=why)
        if each.check in (open_checks or {Runs.check})
        else each
        for each in found
    ]

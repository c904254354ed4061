"""Running a stored witness again, on any version."""

from dataclasses import replace

from rlparity.causes import restore_causes
from rlparity.model.requests import ReplayChange, Replayed, ReplayWitness
from rlparity.model.witness import Exhibit
from rlparity.worker.cases.storing import restore_case
from rlparity.worker.checks.split import InParts
from rlparity.worker.evidence.change import OVERWRITES
from rlparity.worker.evidence.spread import departure
from rlparity.worker.evidence.summary import gives, summarise
from rlparity.worker.handlers.equal_to import subject_of
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.differ import differ_on_call
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.search.across import observe
from rlparity.worker.search.table import parse_probe
from rlparity.worker.sides.side import AdapterError, Observation
from rlparity.worker.sides.stored import StoredSide, sketched
from rlparity.worker.targets.devices import why_device_is_missing
from rlparity.worker.targets.loading import Suite


def _trial(suite: Suite, request: ReplayWitness) -> Trial:
    if missing := why_device_is_missing(request.device):
        raise AdapterError(missing)
    subject = subject_of(suite, request.target)
    return Trial(Examiner(subject, request.device), restore_case(subject, request.witness.case))


def replay_witness(suite: Suite, request: ReplayWitness) -> Replayed:
    trial, stored, output = _trial(suite, request), request.witness, request.output
    probe, allowed = parse_probe(stored.probe), restore_causes(request.allowed)
    verdicts = probe.rerun(trial, output, allowed)
    found = next((v for v in verdicts if isinstance(v, Mismatch) and v.check == stored.check), None)
    if found is None:
        # A probe whose mismatches are only remarks has nothing to say when all is well.
        if verdicts or (probe.aside and output in trial.base.outputs):
            return Replayed("holds", f"{stored.check} holds on the witness.")
        why = f": it raises {trial.base.raised}" if trial.base.raised else ""
        return Replayed(None, f"The witness cannot be judged{why}.")

    def repeats(then: Exhibit, now: Observation) -> bool:
        by_chance = trial.subject.draws_random_numbers and then.observed and output in now.outputs
        return bool(by_chance) or _repeats(trial, output, then, now)

    now = [observation for _, observation in found.exhibits]
    same = len(now) == len(stored.exhibits) and all(map(repeats, stored.exhibits, now))
    summary = summarise(found, found.expected(allowed), bool(allowed))
    replayed = Replayed("fails", f"{stored.check} fails. {summary}", same)
    if not same or request.spread is None:
        return replayed
    examiner = Examiner(trial.subject, request.device, request.spread.dtype)
    departs_on, lost = departure(examiner, request.spread, output, allowed)
    return replace(replayed, departs_on=departs_on, cases_lost=lost)


def replay_change(suite: Suite, request: ReplayChange) -> Replayed:
    trial, stored, output = _trial(suite, request), request.witness, request.output
    view = parse_probe(stored.probe)
    if view == InParts() and not trial.subject.target.takes_splits:
        raise AdapterError("the witness needs micro-batches, which this version cannot be given")
    now = observe(trial, view)
    (old, new), does = stored.exhibits, gives(now, now, output, "value", "")
    for state, then in ("old", old), ("new", new):
        as_then = then.label.endswith(OVERWRITES) == bool(now.modified)
        if as_then if stored.aspect == "input" else _repeats(trial, output, then, now):
            return Replayed(state, f"It {does}, as {then.label} did.")
    return Replayed("neither", f"It {does}, unlike {old.label} or {new.label}.")


def _repeats(trial: Trial, output: str, exhibit: Exhibit, now: Observation) -> bool:
    """Whether it gives the stored numbers, or raises the same kind of exception."""
    then = StoredSide(exhibit, output)(now.call)
    kinds = {(each.raised or "").partition(":")[0] for each in (then, now)}
    if len(kinds) > 1 or (output in then.outputs) != (output in now.outputs):
        return False
    if output in now.outputs:
        now = replace(now, outputs={output: sketched(now.outputs[output])})
    return now.raised is not None or not differ_on_call(trial.of_call(now.call), output, now, then)

"""A difference between two versions in words, as a stored witness, and run again."""

from dataclasses import replace

from rlparity.model.findings import ChangeKind
from rlparity.model.pairing import ReplayChange, ReplayedChange
from rlparity.model.witness import Exhibit, Witness
from rlparity.worker.compare import paired_gradients
from rlparity.worker.observe import AdapterError, Observation
from rlparity.worker.pairs.contrast import Mismatch, mismatches
from rlparity.worker.pairs.pair import Difference, Pair
from rlparity.worker.pairs.side import Side, adapter_failed, viewed
from rlparity.worker.sentences import format_numbers
from rlparity.worker.suite import Suite
from rlparity.worker.witness import make_exhibit, measurement, restore_case, store_case

OVERWRITES = ", which overwrites an input"
_OCCASION = {
    "ties": "with equal rewards",
    "finite": "with an extreme log-ratio",
    "validation": "with a setting out of range",
}


def summarise(pair: Pair, each: Difference, kind: ChangeKind, checks: list[str]) -> str:
    verdict = {"fixed": "No longer fails", "regressed": "Now fails"}.get(kind)
    text = contrasted(each, pair.before.version, pair.now.version)
    return f"{verdict} {', '.join(checks)}. {text}" if verdict else text


def contrasted(each: Difference, old_name: str, new_name: str) -> str:
    mask, mismatch = each.case.mask, each.mismatch
    tokens, (rows, width) = int(mask.sum()), mask.shape
    how = viewed(each.case, each.view).label or _OCCASION.get(each.occasion, "")
    if each.occasion == "empty" and tokens:
        how = f"with an empty row, {how}".rstrip(", ")
    batch = f"{tokens} token{'s' * (tokens != 1)} in {rows}x{width}" + (f", {how}" if how else "")
    before = _gives(each.old, each.new, each.output, mismatch)
    now = _gives(each.new, each.old, each.output, mismatch)
    return f"On {batch}, {old_name} {before} and {new_name} {now}."


def _gives(seen: Observation, other: Observation, output: str, mismatch: Mismatch) -> str:
    if seen.raised is not None:
        return seen.raised if seen.unfit else f"raises {seen.raised}"
    if mismatch.aspect == "input":
        return f"{'overwrites' if mismatch.field in seen.modified else 'keeps'} {mismatch.field}"
    if output not in seen.outputs:
        return f"gives no {output}"
    measured = seen.outputs[output]
    for name, gradient, _ in paired_gradients(measured, other.outputs.get(output, measured)):
        if name == mismatch.field:
            return f"gives the gradient {format_numbers(gradient)} on {name}"
    return f"gives {format_numbers(measured.value)}"


def witness_of(pair: Pair, each: Difference, checks: list[str]) -> Witness:
    read = {"mask", *each.old.read, *each.new.read}
    rows, width = each.case.mask.shape
    aspect = each.mismatch.aspect
    sides = [
        (side.version + OVERWRITES * (aspect == "input" and bool(seen.modified)), seen)
        for side, seen in ((pair.before, each.old), (pair.now, each.new))
    ]
    return Witness(
        case=store_case(each.case, read | {"group"}),
        probe=each.view,
        check=checks[0] if checks else {"exception": "runs", "input": "purity"}.get(aspect, aspect),
        aspect=aspect,
        rows=rows,
        width=width,
        tokens=int(each.case.mask.sum()),
        exhibits=[make_exhibit(label, seen, each.output, read) for label, seen in sides],
    )


def replay_change(suite: Suite, request: ReplayChange) -> ReplayedChange:
    side, stored, output = Side(suite.subject(request.target)), request.witness, request.output
    if stored.probe == "split" and side.subject.target.run_step is None:
        raise AdapterError("the witness needs micro-batches, which this version cannot be given")
    trial = side.trial(restore_case(side.subject, stored.case))
    seen = side.see(trial, stored.probe)
    if adapter_failed(seen):
        raise AdapterError(seen.raised)

    def is_like(exhibit: Exhibit) -> bool:
        then = _observation(exhibit, seen, output)
        if stored.aspect == "input":
            return exhibit.label.endswith(OVERWRITES) == bool(seen.modified)
        if then.raised is not None and seen.raised is not None:
            return then.raised.partition(":")[0] == seen.raised.partition(":")[0]
        return (output in then.outputs) == (output in seen.outputs) and not mismatches(
            trial, then, seen
        )

    old, new = stored.exhibits
    gives = _gives(seen, seen, output, Mismatch("value"))
    if is_like(old):
        return ReplayedChange(like="old", summary=f"It {gives}, as {old.label} did.")
    if is_like(new):
        return ReplayedChange(like="new", summary=f"It {gives}, as {new.label} did.")
    return ReplayedChange(like="neither", summary=f"It {gives}, unlike {old.label} or {new.label}.")


def _observation(exhibit: Exhibit, now: Observation, output: str) -> Observation:
    outputs = {output: measurement(exhibit.observed)} if exhibit.observed else {}
    return replace(now, outputs=outputs, raised=exhibit.raised)

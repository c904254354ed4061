"""Which stage of a training step is at fault, and which rows it mishandles."""

import math
from collections.abc import Sequence
from statistics import median_low

from rlparity.causes import scale
from rlparity.causes.cause import Cause
from rlparity.model.findings import Stage
from rlparity.worker.checks.split import InParts
from rlparity.worker.diagnosis.dissection import MOST_TOKENS, Dissection
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.search.fault import Fault
from rlparity.worker.sides.step import BETWEEN_RANKS


def stage_of(fault: Fault, witness: Mismatch) -> tuple[Stage | None, str]:
    """With what shows it, in sentences. The witness may be too small to tell stages apart."""
    trial = witness.trial()
    if not (trial.is_step and fault.lead.numeric):
        return witness.exhibits[-1][1].raised_during, ""
    if not trial.subject.is_update(witness.output):
        return None if trial.subject.is_metric(witness.output) else "advantages", ""
    if fault.causes:
        return "accumulation" if _is_of_accumulation(fault.causes[-1]) else "loss", ""
    small = _faulty_call(fault, witness)
    alike = (each for each in fault.members if each.settings == fault.lead.settings)
    larger = (_faulty_call(fault, each) for each in alike if len(each.trial().case.mask) > 2)
    rich = next(filter(None, larger), small)
    stage, evidence = _stage(rich) if rich else (None, "")
    if stage in (None, "loss") and fault.checks == [InParts.check]:
        stage = "accumulation"  # In one piece its loss is right.
    if rich and stage == "accumulation" and (rows := _mishandled_rows(rich)):
        in_witness = small and _mishandled_rows(small)
        where = "In the witness" if in_witness else f"In a batch of {len(rich.rows)} rows"
        evidence = f"{where}, {in_witness or rows}."
    return stage, evidence


def _is_of_accumulation(cause: Cause) -> bool:
    counts = cause.count if isinstance(cause, scale.ExtraFactor) else None
    return cause in scale.MICRO_BATCHES or counts in ("micro-batches", "ranks")


def _faulty_call(fault: Fault, mismatch: Mismatch) -> Dissection | None:
    trial, output = mismatch.trial(), mismatch.output
    reference = trial.reference(output, fault.allowed)
    if reference is None or int(trial.case.mask.sum()) > MOST_TOKENS:
        return None
    answered = (seen for _, seen in mismatch.exhibits if output in seen.outputs)
    calls = (Dissection(trial, seen, reference, fault.allowed) for seen in answered)
    return next((each for each in calls if each.is_faulty), None)


def _stage(call: Dissection) -> tuple[Stage | None, str]:
    if BETWEEN_RANKS in call.got.gradients:
        return "accumulation", "The ranks end with different gradients."
    if not call.got.finite:
        return None, ""
    if not float(call.got.value):
        return None, "No parameter gets any gradient."
    if names := call.miscomputed():
        return "log-probs", f"Its {' and '.join(names)} are not the model's."
    if names := call.unreached():
        which = names[0] + f" and {len(names) - 1} more parameter tensors" * (len(names) > 1)
        return "log-probs", f"No gradient reaches {which}."
    if call.has_other_log_probs:
        return "log-probs", "No weighting of the model's true log-probs gives this gradient."
    if _mishandled_rows(call):
        return "accumulation", ""
    if call.row_weights is None and not call.is_by_token:
        return None, ""
    if call.row_weights is None:
        return "loss", "The log-probs are the model's, but their tokens get other weights."
    weights, parts = call.row_weights, [part for rank in call.call.split or [] for part in rank]
    by_part = [own for part in parts if (own := [weights[row] for row in part if row in weights])]
    if len(parts) > 1 and all(map(_are_equal, by_part)):
        factors = _listed([own[0] for own in by_part])
        return "accumulation", f"On one case its micro-batches weigh {factors} times their due."
    factors = _listed(list(weights.values()))
    return "loss", f"On one case its rows weigh {factors} times their due."


def _mishandled_rows(call: Dissection) -> str:
    weights, said = call.row_weights or {}, []
    if dropped := [row for row, weight in weights.items() if abs(weight) < 1e-3]:
        said.append(f"{_rows(dropped)} never reach{'es' * (len(dropped) == 1)} the gradient")
    others = {row: weight for row, weight in weights.items() if row not in dropped}
    usual = min(others.values(), default=1.0)
    twice = [row for row, weight in others.items() if _are_equal([weight, 2 * usual])]
    rest = [weight for row, weight in others.items() if row not in twice]
    # Lengths of 1 and 2 under another mean give such weights too, but not to the rest alike.
    if (
        twice
        and _are_equal(rest)
        and (len(rest) >= len(twice) or _are_equal([median_low(rest), 1]))
    ):
        said.append(f"{_rows(twice)} reach{'es' * (len(twice) == 1)} the gradient twice")
    loans = [] if said else call.borrowed()
    said += [f"row {row} has the {field} of row {lender}" for row, field, lender in loans[:3]]
    return ", and ".join(said)


def _are_equal(numbers: Sequence[float]) -> bool:
    return all(math.isclose(each, numbers[0], rel_tol=1e-3) for each in numbers)


def _rows(rows: list[int]) -> str:
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows))}"


def _listed(factors: list[float]) -> str:
    return ", ".join(f"{each:.3g}" for each in (factors[:1] if _are_equal(factors) else factors))

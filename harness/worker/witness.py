"""Between a failure in memory and a witness that can be stored."""

import torch

from rlparity.families import Draw, Tensors
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Array, Exhibit, Numbers, StoredCase, Witness
from rlparity.worker.case import Case, from_array, to_array
from rlparity.worker.generate import draw_fields
from rlparity.worker.observe import Measurement, Observation
from rlparity.worker.predict import Prediction
from rlparity.worker.suite import Subject
from rlparity.worker.trial import Failure, Trial


def make_witness(
    trial: Trial, probe: str, output: str, failure: Failure, expected: Prediction | None
) -> Witness:
    read = {"mask"}.union(*(observation.read for _, observation in failure.exhibits))
    if failure.aspect == "exception":
        read |= trial.examiner.observe.read  # Once it is fixed, it goes on to read these.
    kept = read | (expected.read if expected else set())
    if trial.domain.groups != "any" or trial.domain.min_group > 1:
        kept.add("group")
    rows, width = trial.case.mask.shape
    return Witness(
        case=store_case(trial.case, kept),
        probe=probe,
        check=failure.check,
        aspect=failure.aspect,
        rows=rows,
        width=width,
        tokens=trial.tokens,
        exhibits=[make_exhibit(label, seen, output, read) for label, seen in failure.exhibits],
        expected=numbers(expected) if expected else None,
    )


def make_exhibit(label: str, observation: Observation, output: str, names: set[str]) -> Exhibit:
    call, seen = observation.call, observation.outputs.get(output)
    return Exhibit(
        label=label,
        batch=_arrays(call.tensors, names),
        split=call.split,
        omit_mask=call.omit_mask,
        twin=call.twin.name if call.twin else None,
        differentiated=list(observation.differentiated),
        observed=numbers(seen) if seen else None,
        raised=observation.raised,
    )


def numbers(measured: Measurement) -> Numbers:
    gradients = {name: to_array(gradient) for name, gradient in measured.gradients.items()}
    return Numbers(value=to_array(measured.value), gradients=gradients)


def measurement(stored: Numbers) -> Measurement:
    gradients = {name: from_array(g, torch.float64) for name, g in stored.gradients.items()}
    return Measurement(from_array(stored.value, torch.float64), gradients)


def _arrays(tensors: Tensors, names: set[str]) -> dict[str, Array]:
    return {name: to_array(tensor) for name, tensor in tensors.items() if name in names}


def store_case(case: Case, names: set[str] | None = None) -> StoredCase:
    return StoredCase(
        batch=_arrays(case.tensors, names or set(case.tensors)),
        dtype=str(case.dtype).removeprefix("torch."),
        settings=case.settings,
        pad=list(case.pad),
        split=case.split,
        seed=case.seed,
    )


def restore_case(subject: Subject, stored: StoredCase) -> Case:
    """Fields that were not stored are drawn: another version may read more of them."""
    mask, dtype = torch.tensor(stored.batch["mask"], dtype=torch.bool), getattr(torch, stored.dtype)
    draw = Draw(Recipe(rows=len(mask), width=mask.shape[1], seed=stored.seed), subject.domain)
    tensors = {}
    for name, drawn in draw_fields(subject.target.family, draw, mask).items():
        kind = dtype if drawn.is_floating_point() else drawn.dtype
        tensors[name] = (
            from_array(stored.batch[name], kind) if name in stored.batch else drawn.to(kind)
        )
    split = stored.split if subject.target.ranks else [[p for rank in stored.split for p in rank]]
    left, right = stored.pad
    return Case(tensors, subject.overrides(stored.settings), (left, right), split, stored.seed)

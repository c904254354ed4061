"""From a mismatch to a witness that can be stored."""

from collections.abc import Collection

from rlparity.model.witness import Exhibit, Witness
from rlparity.worker.cases.storing import store_case, to_arrays
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.sides.prediction import Prediction
from rlparity.worker.sides.side import Observation
from rlparity.worker.sides.stored import to_numbers


def make_witness(
    mismatch: Mismatch, expected: Prediction | None, also_kept: Collection[str] = ()
) -> Witness:
    """It holds only the fields that were read."""
    trial = mismatch.trial()
    read = {"mask"}.union(*(observation.read for _, observation in mismatch.exhibits))
    if mismatch.aspect == "exception":
        read |= trial.examiner.side.read  # Once it is fixed, it goes on to read these.
    kept = read.union(trial.domain.reads, also_kept, expected.read if expected else ())
    rows, width = trial.case.mask.shape
    return Witness(
        case=store_case(trial.case, kept),
        probe=mismatch.probe.stored(),
        check=mismatch.check,
        aspect=mismatch.aspect,
        rows=rows,
        width=width,
        tokens=trial.tokens,
        exhibits=[_exhibit(*each, mismatch.output, read) for each in mismatch.exhibits],
        expected=to_numbers(expected) if expected else None,
    )


def _exhibit(label: str, observation: Observation, output: str, names: set[str]) -> Exhibit:
    call, seen = observation.call, observation.outputs.get(output)
    return Exhibit(
        label=label,
        batch=to_arrays(call.tensors, names),
        split=call.split,
        omit_mask=call.omit_mask,
        twin=call.twin,
        differentiated=list(observation.differentiated),
        earlier=[to_arrays(tensors, names) for tensors in call.earlier],
        observed=to_numbers(seen) if seen else None,
        raised=observation.raised,
    )

"""The library of known faults. Each is a change to a reference or its inputs, with a sentence."""

from collections.abc import Sequence

from rlparity.causes import formula, inputs, scale
from rlparity.causes.cause import Cause, Explanation
from rlparity.model.findings import StoredCause
from rlparity.references import Reference


def restore_causes(stored: Sequence[StoredCause]) -> Explanation:
    return tuple(Cause.registry[cause.name](**cause.parameters) for cause in stored)


def plain_causes(
    reference: Reference,
    read: frozenset[str],
    available: frozenset[str],
    in_micro_batches: bool,
    along_rows: bool,
) -> list[Cause]:
    """Every cause without a fitted number that could apply, the simplest first."""
    return [
        *(scale.MICRO_BATCHES if in_micro_batches else ()),
        *formula.formula_causes(reference),
        *scale.DENOMINATORS,
        *inputs.MASKS,
        *(inputs.HOLES if along_rows else ()),
        *inputs.input_causes(read, available),
        *formula.GRADIENTS,
        formula.ClipWithoutMin(),
        *(formula.DetachedRatio(anchor) for anchor in inputs.anchors(read)),
        *scale.EXTRA_FACTORS,
    ]

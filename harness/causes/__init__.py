"""The library of known faults. Each is a change to a reference or its inputs, with a sentence."""

from collections.abc import Sequence

from rlparity.causes import formula, inputs, particular, scale, terms
from rlparity.causes.cause import Cause, Explanation
from rlparity.model.findings import StoredCause
from rlparity.references import Reference


def restore_causes(stored: Sequence[StoredCause]) -> Explanation:
    return tuple(_restored(Cause.registry[cause.name](**cause.parameters)) for cause in stored)


def _restored(cause: Cause) -> Cause:
    if not isinstance(cause, formula.Convention):
        return cause
    is_variant = (cause.path.rpartition(".")[2], cause.value) in particular.STORED_AS.values()
    return particular.Particular(cause.path, cause.value) if is_variant else cause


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
        *terms.term_causes(reference),
        *formula.formula_causes(reference),
        *particular.particular_causes(reference),
        *scale.DENOMINATORS,
        *inputs.MASKS,
        *(inputs.HOLES if along_rows else ()),
        *inputs.input_causes(read, available),
        *formula.GRADIENTS,
        formula.ClipWithoutMin(),
        formula.SumForRowMean(),
        *(formula.DetachedRatio(anchor) for anchor in inputs.anchors(read)),
        *scale.EXTRA_FACTORS,
    ]

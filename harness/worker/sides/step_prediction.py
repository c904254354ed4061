"""What a reference expects of a training step, through the float64 model."""

from dataclasses import replace
from functools import partial

from rlparity.causes.cause import Explanation
from rlparity.families.case import Call, Measurement
from rlparity.families.scoring import Scored
from rlparity.references import Reference
from rlparity.worker.sides.prediction import Prediction, predict
from rlparity.worker.sides.side import Observation
from rlparity.worker.sides.step import as_update
from rlparity.worker.targets.subject import Subject

FLOOR = 0.1
"""Of the tokens' coefficients, summed: terms that cancel in a gradient still leave rounding."""


def scored_for(subject: Subject, call: Call) -> Scored:
    return subject.trainer.scored(call.tensors, subject.all_settings(call.settings))


def as_it_ran(subject: Subject, scored: Scored, seen: Observation) -> Call:
    """With the micro-batches that the trainer made, and the outputs that are judged on their own.

    A fault in the advantages is then one finding, and hides no other in the gradient.
    """
    fields, mask = dict(scored.fields), seen.call.mask
    for name, x in seen.computed.items():
        if name in subject.results and x[mask].isfinite().all():
            fields[name] = x.nan_to_num(0, 0, 0).to(fields.get(name, x).dtype)
    return replace(seen.call, tensors=fields, split=seen.splits[0])


def predict_step(
    reference: Reference, subject: Subject, output: str, seen: Observation, causes: Explanation
) -> Prediction:
    scored, family = scored_for(subject, seen.call), subject.target.family
    call = as_it_ran(subject, scored, seen)
    if not subject.is_update(output):
        given = call if subject.is_metric(output) else replace(call, tensors=scored.fields)
        on_tokens = predict(reference, family, given, causes, False)
        return replace(on_tokens, weights=None)
    by_parts = any(cause.parts(call, reference) for cause in causes)
    readings = [replace(call, split=split) for split in seen.splits] if by_parts else [call]
    found = [_of_the_update(scored, predict(reference, family, c, causes)) for c in readings]
    got = seen.outputs.get(output)
    return min(found, key=partial(_distance, got)) if got and found[1:] else found[0]


def _distance(got: Measurement, predicted: Prediction) -> float:
    return sum(float((one - other).abs().sum()) for _, one, other in got.beside(predicted))


def _of_the_update(scored: Scored, on_tokens: Prediction) -> Prediction:
    sizes = [*on_tokens.gradients.values(), on_tokens.weights]
    update = as_update(scored.pulled_back(on_tokens.gradients))
    return replace(
        on_tokens,
        value=update.value,
        gradients=update.gradients,
        noise=None,
        floor=FLOOR * sum(float(each.abs().sum()) for each in sizes if each is not None),
    )

"""Training the toy policy with a real target, and with its reference."""

from collections.abc import Callable

import torch

from rlparity.families import TOKENS, Draw, Tensors
from rlparity.families.case import Call, Measurement, cast_to
from rlparity.model.recipe import Recipe
from rlparity.model.toy import Toy, Trained, TrainToy
from rlparity.model.witness import Settings
from rlparity.references import Reference
from rlparity.toy.objective import Measure, as_loss, calibrate, can_feed
from rlparity.toy.tabular import LossFailed, train
from rlparity.worker.sides.local import LocalSide
from rlparity.worker.sides.prediction import FormulaSide, predict
from rlparity.worker.sides.side import Side
from rlparity.worker.targets.subject import Subject


def train_subject(side: LocalSide, request: TrainToy) -> Trained:
    subject, toy = side.subject, request.toy
    output = request.output or subject.main_output
    if refusal := _refusal(subject, output, toy):
        return Trained(output=output, refusal=refusal)
    sides: list[Side] = [side]
    if request.with_reference and (reference := subject.reference(output, request.settings)):
        sides.append(FormulaSide(reference, subject.target.family, output))
    feed = _feed(subject, request.settings, toy)
    measures = [_measure(each, output, feed) for each in sides]
    torch.default_generator.manual_seed(toy.seed % 2**63)
    try:
        calibration = request.calibration or calibrate(measures[-1], _standard, toy)
    except LossFailed as error:
        return Trained(output=output, refusal=str(error))
    target, *others = (train(as_loss(m, _standard, calibration, toy), toy) for m in measures)
    return Trained(
        output=output, calibration=calibration, target=target, reference=next(iter(others), None)
    )


def _refusal(subject: Subject, output: str, toy: Toy) -> str | None:
    if subject.is_metric(output):
        return f"it is not one of the target's losses ({', '.join(subject.results)})"
    if subject.target.trainer is not None:
        return "it is a training step, which runs a model of its own"
    if not can_feed(subject.target.family, subject.domain):
        return "it does not take padded groups of sampled responses"
    if toy.micro_batches > 1 and subject.target.run_step is None:
        return "it takes no micro-batches"
    return None


def _feed(subject: Subject, settings: Settings, toy: Toy) -> Callable[[Tensors], Call]:
    """Turns the toy's batch into a call. Fields that the toy does not produce are drawn once."""
    recipe = Recipe(rows=toy.groups * toy.group_size, width=toy.width)
    mask = torch.ones(recipe.rows, recipe.width).bool()
    others = subject.target.family.fill(Draw(recipe, subject.domain), mask)
    groups = torch.arange(recipe.rows).view(toy.groups, -1)
    parts = [part.flatten().tolist() for part in groups.tensor_split(toy.micro_batches)]
    dtype = getattr(torch, subject.domain.dtype or "float64")

    def call(batch: Tensors) -> Call:
        tensors = cast_to(dtype, {name: batch.get(name, other) for name, other in others.items()})
        return Call(tensors, settings, split=[parts] if len(parts) > 1 else None)

    return call


def _measure(side: Side, output: str, feed: Callable[[Tensors], Call]) -> Measure:
    def measure(batch: Tensors) -> Measurement:
        observation = side(feed(batch))
        if output not in observation.outputs:
            raise LossFailed(observation.raised or "it is off under these settings")
        return observation.outputs[output]

    return measure


def _standard(reference: Reference, batch: Tensors) -> Measurement:
    return predict(reference, TOKENS, Call(batch, {}))

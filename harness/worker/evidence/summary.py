"""A mismatch in words, with its numbers."""

import torch
from torch import Tensor

from rlparity.families.case import Measurement
from rlparity.families.lora import PARAMETERS
from rlparity.model.witness import Aspect
from rlparity.worker.checks.effect import Trains
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.search.across import view_of
from rlparity.worker.search.table import TABLE
from rlparity.worker.sides.prediction import Prediction
from rlparity.worker.sides.side import Observation
from rlparity.worker.sides.step import BETWEEN_RANKS

SHOWN = 6


def summarise(mismatch: Mismatch, expected: Prediction | None, allowed: bool) -> str:
    """Of one target."""
    if mismatch.aspect == "accepted":
        value = mismatch.settings[mismatch.detail]
        return f"Accepts {mismatch.detail}={value!r}, which is out of range."
    text = ", ".join(filter(None, [_occasion(mismatch), _account(mismatch, expected, allowed)]))
    return f"{text[0].upper()}{text[1:]}."


def contrasted(mismatch: Mismatch, their_name: str, our_name: str) -> str:
    """Of two targets."""
    trial, ((_, theirs), (_, ours)) = mismatch.trial(), mismatch.exhibits
    how = view_of(mismatch).variant(trial.case, trial.transform).label
    batch = ", ".join(filter(None, [trial.size, _occasion(mismatch), how]))
    about = mismatch.output, mismatch.aspect, mismatch.detail
    # A step's angle to the other is the same from both sides, so it is said once.
    beside = theirs if trial.subject.is_update(mismatch.output) else ours
    before, now = gives(theirs, beside, *about), gives(ours, theirs, *about)
    return f"On {batch}, {their_name} {before} and {our_name} {now}."


def gives(seen: Observation, other: Observation, output: str, aspect: Aspect, field: str) -> str:
    if seen.raised is not None:
        return seen.raised if seen.unfit else f"raises {seen.raised}"
    if aspect == "input":
        return f"{'overwrites' if field in seen.modified else 'keeps'} {field}"
    if output not in seen.outputs:
        return f"gives no {output}"
    measured = seen.outputs[output]
    if _is_update(measured, field):
        return f"gives {_update(measured, other.outputs.get(output, measured))}"
    shown = _shown(measured, field, other.outputs.get(output, measured))
    return f"gives the gradient {shown} on {field}" if field else f"gives {shown}"


def _occasion(mismatch: Mismatch) -> str:
    return TABLE[mismatch.check].occasion if mismatch.trial().tokens else "with an all-false mask"


def _account(mismatch: Mismatch, expected: Prediction | None, allowed: bool) -> str:
    (label, first), (last_label, last) = mismatch.exhibits[0], mismatch.exhibits[-1]
    batch = f"a batch of {label}" if label[0].isdigit() else f"the batch {label}"
    if earlier := len(first.call.earlier):
        batch = f"after {earlier} earlier call{'s' * (earlier > 1)}, {batch}"
    if mismatch.aspect == "input":
        return f"overwrites its input {mismatch.detail}, on {batch}"
    if mismatch.aspect == "exception":
        batch = batch if first is last else f"{batch}, {last_label},"
        return f"on {batch} it {last.raised}" if last.unfit else f"{batch} raises {last.raised}"
    if TABLE[mismatch.check].asserts == "detached":
        return f"gradient reaches {mismatch.detail}, which a caller must remember to detach"
    if isinstance(mismatch.probe, Trains):
        return f"on {batch}, the result follows {mismatch.detail} and gives it no gradient"
    if TABLE[mismatch.check].asserts == "a change":
        return f"on {batch}, another {mismatch.detail} changes the reference and not the result"
    seen = [observation.outputs[mismatch.output] for _, observation in mismatch.exhibits]
    if mismatch.trial().subject.is_update(mismatch.output):
        return _account_of_a_step(mismatch, batch, seen, expected, allowed)
    name = mismatch.detail or next(iter(seen[0].gradients)) if mismatch.aspect == "gradient" else ""
    other = seen[1] if len(seen) > 1 else expected or seen[0]
    text = f"{batch} gives {f'the gradient on {name} ' * bool(name)}{_shown(seen[0], name, other)}"
    if len(seen) > 1:
        text += f"; {last_label} it gives {_shown(seen[1], name, seen[0])}"
    if expected is not None and (not name or expected.weights is not None):
        text += f"; {_reference(allowed)} gives {_shown(expected, name, seen[0])}"
    return text


def _reference(allowed: bool) -> str:
    return "allowing for the earlier finding, the reference" if allowed else "the reference"


def _account_of_a_step(
    mismatch: Mismatch,
    batch: str,
    seen: list[Measurement],
    expected: Prediction | None,
    allowed: bool,
) -> str:
    first = seen[0]
    text = f"{batch} gives {_update(first, first)}"
    if len(seen) > 1:
        text += f"; {mismatch.exhibits[-1][0]} it gives {_update(seen[1], first)}"
    if expected is not None:
        text += f"; {_reference(allowed)} gives {_update(expected, first)}"
    return text


def _is_update(measured: Measurement, field: str) -> bool:
    return any(name in PARAMETERS for name in (field, *measured.gradients))


def _update(measured: Measurement, other: Measurement) -> str:
    """A gradient on the model's parameters: its norm, and its angle to the other's."""
    text = f"a gradient of norm {float(measured.value):.6g}"
    if BETWEEN_RANKS in measured.gradients:
        text += " on rank 0, and another on rank 1"
    pairs = [(one, two) for name, one, two in measured.beside(other) if name in PARAMETERS]
    norms = float(measured.value * other.value)
    if measured is other or not norms > 0 or any(a.shape != b.shape for a, b in pairs):
        return text
    return f"{text} (cosine {sum(float((a * b).sum()) for a, b in pairs) / norms:.4f})"


def _shown(measured: Measurement, field: str, other: Measurement) -> str:
    if not field:
        return _numbers(measured.value, other.value)
    pairs = {each: both for each, *both in measured.beside(other)}
    return _numbers(*pairs.get(field, [torch.zeros(())]))


def _numbers(tensor: Tensor, beside: Tensor | None = None) -> str:
    """The first few entries, or those from the first that differs from `beside`."""
    flat, start = tensor.flatten(), 0
    if beside is not None and beside.shape == tensor.shape:
        apart = ~flat.isclose(beside.flatten().to(flat.dtype), rtol=1e-4, atol=1e-9)
        start = 0 if apart[:SHOWN].any() else int(apart.byte().argmax())
    entries = [f"{x + 0.0:.6g}" for x in flat[start : start + SHOWN].tolist()]
    if len(flat) == 1:
        return entries[0]
    return f"[{'…, ' * bool(start)}{', '.join(entries)}{', …' * (len(flat) > start + SHOWN)}]"

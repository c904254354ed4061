"""A failure in words, with the witness's numbers."""

import torch
from torch import Tensor

from rlparity.worker.compare import paired_gradients
from rlparity.worker.observe import Measurement
from rlparity.worker.predict import Prediction
from rlparity.worker.trial import Failure, Trial

SHOWN = 6
_OCCASION = {
    "empty": "With an empty row, ",
    "finite": "At an extreme log-ratio, where the true result is finite, ",
    "ties": "With equal rewards in a group, ",
}


def summarise(
    trial: Trial, output: str, failure: Failure, expected: Prediction | None, allowed: bool
) -> str:
    text = _OCCASION.get(failure.check, "") + _account(trial, output, failure, expected, allowed)
    if failure.check == "empty" and not trial.tokens:
        text = text.replace("With an empty row", "With an all-false mask")
    return f"{text[0].upper()}{text[1:]}."


def _account(
    trial: Trial, output: str, failure: Failure, expected: Prediction | None, allowed: bool
) -> str:
    (label, first), (last_label, last) = failure.exhibits[0], failure.exhibits[-1]
    batch = f"a batch of {label}" if label[0].isdigit() else f"the batch {label}"
    if failure.aspect == "accepted":
        value = trial.case.settings[failure.detail]
        return f"accepts {failure.detail}={value!r}, which is out of range"
    if failure.aspect == "input":
        return f"overwrites its input {failure.detail}, on {batch}"
    if failure.aspect == "exception":
        batch = batch if first is last else f"{batch}, {last_label},"
        return f"on {batch} it {last.raised}" if last.unfit else f"{batch} raises {last.raised}"
    if failure.check == "detach":
        return f"gradient reaches {failure.detail}, which a caller must remember to detach"
    name = failure.detail if failure.aspect == "gradient" else None
    if failure.aspect == "gradient" and not name:
        name = next(iter(first.outputs[output].gradients))
    what = f"the gradient on {name} " if name else ""
    seen = [observation.outputs[output] for _, observation in failure.exhibits]
    other = seen[1] if len(seen) > 1 else expected or seen[0]
    text = f"{batch} gives {what}{_shown(seen[0], name, other)}"
    if len(seen) > 1:
        text += f"; {last_label} it gives {_shown(seen[1], name, seen[0])}"
    if expected is not None and (name is None or expected.weights is not None):
        whose = "allowing for the earlier finding, the reference" if allowed else "the reference"
        text += f"; {whose} gives {_shown(expected, name, seen[0])}"
    return text


def _shown(measured: Measurement, name: str | None, other: Measurement) -> str:
    if name is None:
        return format_numbers(measured.value, other.value)
    pairs = {each: both for each, *both in paired_gradients(measured, other)}
    return format_numbers(*pairs.get(name, [torch.zeros(())]))


def format_numbers(tensor: Tensor, beside: Tensor | None = None) -> str:
    """The first few entries, or those from the first that differs from `beside`."""
    flat, start = tensor.flatten(), 0
    if beside is not None and beside.shape == tensor.shape:
        apart = ~flat.isclose(beside.flatten().to(flat.dtype), rtol=1e-4, atol=1e-9)
        start = 0 if apart[:SHOWN].any() else int(apart.byte().argmax())
    entries = [f"{x + 0.0:.6g}" for x in flat[start : start + SHOWN].tolist()]
    if len(flat) == 1:
        return entries[0]
    return f"[{'…, ' * bool(start)}{', '.join(entries)}{', …' * (len(flat) > start + SHOWN)}]"

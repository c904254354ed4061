"""What can be said of a fault that no diagnosis fits."""

from collections.abc import Iterator

import torch
from torch import Tensor

from rlparity.worker.triage import Fault
from rlparity.worker.trial import Trial

CASES = 12
LEAST_TOKENS = 5


def what_is_known(fault: Fault) -> str:
    checks = fault.checks
    clues = ["No known cause fits."]
    if "value" in checks and "gradient" in checks:
        clues.append("Both the value and the gradient differ from the reference.")
    elif "value" in checks:
        has_gradient = bool(fault.lead.trial().base.outputs[fault.lead.output].gradients)
        clues.append(
            "The value differs from the reference" + "; the gradient agrees" * has_gradient + "."
        )
    elif "gradient" in checks:
        clues.append("The gradient differs from the reference; the value agrees.")
    if traits := _traits_of_wrong_tokens(fault):
        clues.append(f"The gradient differs only on tokens with {' and '.join(traits)}.")
    if laws := [check for check in checks if check not in ("value", "gradient")]:
        clues.append(f"It breaks {' and '.join(laws)}.")
    settings = ", ".join(f"{name}={value!r}" for name, value in fault.settings.items())
    clues.append(f"It takes {settings}." if settings else "It takes no special setting.")
    return " ".join(clues)


def _traits_of_wrong_tokens(fault: Fault) -> list[str]:
    """Traits that every token with a wrong gradient has, and that many others lack."""
    wrong: list[Tensor] = []
    traits: dict[str, list[Tensor]] = {}
    for sighting in [s for s in fault.sightings if s.check == "gradient"][:CASES]:
        trial, output = sighting.trial(), sighting.output
        predicted = trial.predicted(output, fault.allowed)
        off = predicted and trial.ruler.off_gradient(trial.base.outputs[output], predicted)
        if predicted and off and off[1].shape == trial.case.mask.shape:
            wrong.append(off[1][trial.case.mask])
            for name, has in _traits(trial, predicted.read):
                traits.setdefault(name, []).append(has[trial.case.mask])
    if not wrong or int(torch.cat(wrong).sum()) < LEAST_TOKENS:
        return []
    is_wrong = torch.cat(wrong)
    return [
        name
        for name, parts in traits.items()
        if len(has := torch.cat(parts)) == len(is_wrong)
        and has[is_wrong].all()
        and has.double().mean() < 0.8
    ]


def _traits(trial: Trial, read: frozenset[str]) -> Iterator[tuple[str, Tensor]]:
    tensors = trial.case.tensors
    if "advantages" in read:
        yield "a positive advantage", tensors["advantages"] > 0
        yield "a negative advantage", tensors["advantages"] < 0
    for anchor in ("old_logp", "ref_logp"):
        if {anchor, "logp"} <= read:
            yield f"logp above {anchor}", tensors["logp"] > tensors[anchor]
            yield f"logp below {anchor}", tensors["logp"] < tensors[anchor]
    if "logp" in read:
        yield "logp below −10", tensors["logp"] < -10

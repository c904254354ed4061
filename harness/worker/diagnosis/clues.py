"""What can be said of a fault that no diagnosis fits."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from rlparity.model.witness import Settings
from rlparity.worker.schedule import fixed_recipes
from rlparity.worker.triage import Fault
from rlparity.worker.trial import Examiner, Trial

CASES = 12
LEAST_TOKENS = 5


_TRIGGERS: dict[str, Callable[[Trial], bool]] = {
    "in float64": lambda trial: trial.case.dtype == torch.float64,
    "in float32": lambda trial: trial.case.dtype == torch.float32,
    "of one row": lambda trial: len(trial.case.mask) == 1,
    "of several rows": lambda trial: len(trial.case.mask) > 1,
    "one slot wide": lambda trial: trial.case.mask.shape[1] == 1,
    "more than one slot wide": lambda trial: trial.case.mask.shape[1] > 1,
    "with one valid token": lambda trial: trial.tokens == 1,
    "with padding": lambda trial: trial.tokens < trial.case.mask.numel(),
    "with a negative group id": lambda trial: bool((_groups(trial) < 0).any()),
    "with a group of one": lambda trial: 1 in _groups(trial).unique(return_counts=True)[1],
}


def _groups(trial: Trial) -> Tensor:
    return trial.case.tensors["group"] if "group" in trial.base.read else torch.zeros(2)


def when_it_raises(examiner: Examiner, settings: Settings) -> str:
    """The one trait, if there is one, that parts the batches on which it raises from the rest."""
    trials = [examiner.trial(recipe, settings) for recipe in fixed_recipes(examiner.subject)]
    trials = [trial for trial in trials if not trial.has_empty_row and not trial.extreme]
    raising = [trial.misfit is not None for trial in trials]
    if all(raising):
        return f"It fails on each of {len(trials)} ordinary batches."
    traits = [words for words, has in _TRIGGERS.items() if list(map(has, trials)) == raising]
    which = f": those {traits[0]}" if len(traits) == 1 and any(raising) else ""
    return f"It fails on {sum(raising)} of {len(trials)} ordinary batches{which}."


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

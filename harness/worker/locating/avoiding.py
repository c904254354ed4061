"""A setting under which a fault is gone, and the algorithm is the same."""

from collections.abc import Iterator

import torch

from rlparity.model.witness import Settings
from rlparity.worker.locating.confirming import Bench

FRESH, FRESH_STEPS = 8, 2


def settings_that_avoid(bench: Bench) -> Settings | None:
    if bench.fault.lead.severity != "wrong":
        return None
    return next((each for each in _candidates(bench) if _avoids(bench, each)), None)


def _candidates(bench: Bench) -> Iterator[Settings]:
    """Those that leave every claim as it is, or that fix a scale which had none."""
    subject, needed, output = bench.subject, bench.fault.settings, bench.fault.lead.output
    trainer = subject.target.trainer
    for name, option in subject.target.options.items():
        now = needed.get(name, option.default)
        for value in (
            each for each in dict.fromkeys([option.default, *option.values]) if each != now
        ):
            settings = needed | {name: value}
            if trainer and not trainer.takes(subject.all_settings(settings)):
                continue
            if subject.reference(output, needed) is None:
                fits = name not in needed and subject.reference(output, settings) is not None
                fits = fits and _only_rescales(bench, subject.overrides(settings))
            else:
                # A step's other settings may change what its reference is given.
                fits = not trainer or (name in trainer.layouts and name in needed)
                fits = fits and all(
                    subject.reference(o, settings) == subject.reference(o, needed)
                    for o in subject.results
                )
            if fits:
                yield {name: value}


def _only_rescales(bench: Bench, settings: Settings) -> bool:
    trial, output = bench.failures[-1].trial(), bench.fault.lead.output
    both = [trial.under(each).base.outputs.get(output) for each in (bench.fault.settings, settings)]
    if not (both[0] and both[1] and (pairs := both[0].beside(both[1]))):
        return False
    one, other = (torch.cat([pair[side].flatten() for pair in pairs]) for side in (1, 2))
    return float(one @ other) >= (1 - 1e-6) * float(one.norm() * other.norm()) > 0


def _avoids(bench: Bench, change: Settings) -> bool:
    fault, subject = bench.fault, bench.subject
    settings = subject.overrides(fault.settings | change)
    if not all(bench.holds(each, each.trial().under(settings)) for each in bench.failures[::-1]):
        return False
    for recipe in bench.fresh_recipes()[: FRESH_STEPS if subject.target.trainer else FRESH]:
        trial = bench.examiner.trial(recipe, settings)
        if any(fault.shown(each, trial) for each in bench.failures):
            return False
        if new := {(each.output, each.check) for each in bench.as_grave(trial)}:
            before = bench.as_grave(trial.under(fault.settings))
            if not new <= {
                (each.output, each.check) for each in before if not fault.accounts_for(each)
            }:
                return False
    return True

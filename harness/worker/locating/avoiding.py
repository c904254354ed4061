"""A setting under which a fault is gone, and the algorithm is the same."""

from collections.abc import Iterator

from rlparity.model.witness import Settings
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.rule.differ import differ

FRESH, FRESH_STEPS = 8, 2


def settings_that_avoid(bench: Bench) -> Settings | None:
    if bench.fault.lead.severity != "wrong":
        return None
    return next((each for each in _candidates(bench) if _avoids(bench, each)), None)


def _candidates(bench: Bench) -> Iterator[Settings]:
    """Those that leave every claim as it is, or that fix a scale which had none."""
    subject, needed, output = bench.subject, bench.fault.settings, bench.fault.lead.output
    trainer = subject.target.trainer
    # For a run's split it is worth trying every switch.
    of_a_run = subject.run is not None and "split" in bench.fault.checks
    for name, option in subject.target.options.items():
        now = needed.get(name, option.default)
        for value in (
            each for each in dict.fromkeys([option.default, *option.values]) if each != now
        ):
            settings = needed | {name: value}
            if trainer and not trainer.takes(subject.all_settings(settings)):
                continue
            if trainer and name in trainer.layouts:
                fits = name in needed or of_a_run
            elif subject.reference(output, needed) is None:
                fits = name not in needed and subject.reference(output, settings) is not None
                fits = fits and _only_rescales(bench, subject.overrides(settings))
            else:
                # A step's other settings may change what its reference is given.
                fits = not trainer or (of_a_run and isinstance(value, bool))
                fits = fits and all(
                    subject.reference(o, settings) == subject.reference(o, needed)
                    for o in subject.results
                )
                fits = fits and bool(
                    trainer or _agree_somewhere(bench, subject.overrides(settings))
                )
            if fits:
                yield {name: value}


def _only_rescales(bench: Bench, settings: Settings) -> bool:
    """Not on the witness, whose one token may be clipped and have no gradient."""
    trial, output = bench.failures[0].trial(), bench.fault.lead.output
    one, other = (trial.under(s).base.outputs.get(output) for s in (bench.fault.settings, settings))
    return one is not None and one.is_parallel_to(other)


def _agree_somewhere(bench: Bench, settings: Settings) -> bool:
    """A switch whose own code never runs to its end may do anything, whatever its claim says."""
    output, recipes = bench.fault.lead.output, bench.fresh_recipes()
    for trial in (bench.examiner.trial(each, settings) for each in recipes[::-1]):
        one, other = (
            t.base.outputs.get(output) for t in (trial, trial.under(bench.fault.settings))
        )
        if one and other and trial.tokens and not differ(trial, output, one, other):
            return True
    return False


def _avoids(bench: Bench, change: Settings) -> bool:
    fault, subject = bench.fault, bench.subject
    settings = subject.overrides(fault.settings | change)
    if not all(bench.holds(each, each.trial().under(settings)) for each in bench.failures[::-1]):
        return False
    count = FRESH if subject.target.trainer is None else 1 if subject.run else FRESH_STEPS
    for recipe in bench.fresh_recipes()[:count]:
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

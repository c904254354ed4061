"""What `release_runs` asks of a worker, beyond the requests that the host makes."""

import runpy
from dataclasses import replace

from second_device import second_device

from rlparity.api import Option
from rlparity.worker import wire
from rlparity.worker.cases.schedule import fixed_recipes
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.handlers.check import check_subject
from rlparity.worker.locating.forking import last_in_a_fork
from rlparity.worker.rule.differ import differ_on_call
from rlparity.worker.rule.trial import Examiner
from rlparity.worker.sides.local import LocalSide
from rlparity.worker.sides.side import AdapterError


def figures(suite, request):
    return runpy.run_path(request.path)["figures"](suite.catalogue)


def check_with_defaults(suite, request):
    """Only those of the search's cases that vary only `varying`, and a step's busy ones."""
    subject, varying = suite.subject(request.target), request.varying
    options = {
        name: each if name in varying else Option(each.default)
        for name, each in subject.target.options.items()
    }
    if trainer := subject.target.trainer:
        layouts = [name for name in trainer.layouts if name in varying]
        fused = [name for name in trainer.fused_losses if name in varying]
        together = [each for each in trainer.combinations if each.keys() & varying]
        trainer = replace(trainer, layouts=layouts, fused_losses=fused, combinations=together)
    return check_subject(subject.having(options=options, trainer=trainer), request.plan)


def rounding(suite, request):
    """For each case with the default or the busy settings: the gradient's error, over its scale."""
    subject = suite.subject(request.target)
    examiner, errors = Examiner(subject), []
    for settings in ({}, subject.overrides(subject.trainer.busy))[: 1 + request.busy]:
        for recipe in (*fixed_recipes(subject), *request.recipes):
            trial = examiner.trial(recipe, settings)
            seen = trial.base.outputs.get(subject.main_output)
            wanted = seen and trial.tokens and trial.predicted(subject.main_output)
            if wanted and wanted.finite and seen.finite and not trial.ruler.is_on_an_edge(wanted):
                pairs = [(got - want, want) for _, got, want in seen.beside(wanted)]
                sizes = [(gap.abs().max(), want.abs().max() + wanted.floor) for gap, want in pairs]
                errors.append(max(float(gap / scale) for gap, scale in sizes))
    return errors


def departing(suite, request):
    return {
        target.partition("/")[2]: " ".join(sorted(failed))
        for target in request.targets
        if (failed := set(_departures(suite.subject(target))))
    }


def _departures(subject):
    examiner, options = Examiner(subject), subject.target.options
    recipe = subject.target.family.recipes[0]
    for settings in [{}, *({key: x} for key in options for x in options[key].values)]:
        trial = examiner.trial(recipe, settings)
        if trial.misfit is not None:
            yield "runs"
        for output in subject.target.claims:
            if not all(isinstance(v, str) for v in AgainstReference().rerun(trial, output)):
                yield "reference"


def on_a_second_device(suite, request):
    """What goes another way there than on the CPU, on one batch, with each value of each option."""
    subject, found = suite.subject(request.target), set()
    options, recipe = subject.target.options, subject.target.family.recipes[0]
    varied = [{}, *({key: x} for key in options for x in options[key].values[:1])]
    trials = [Examiner(subject).trial(recipe, each) for each in varied]
    # In another process, since a driver keeps what it has built.
    on_the_cpu = last_in_a_fork(
        (wire.encode([x.base for x in each]) for each in [trials]), None, 300
    )
    for trial, here in zip(trials, wire.decode(on_the_cpu), strict=True):
        try:
            with second_device() as device:
                there = LocalSide(subject, device)(here.call)
        except AdapterError as error:
            found.add(str(error))
            continue
        # Without the place, which is the simulation's own for an error of torch.
        if len({str(each.raised).rpartition(" (")[0] for each in (here, there)}) > 1:
            found.add(f"{there.raised} at {there.raised_in}")
        trial.base = here
        found |= {output for output in there.outputs if differ_on_call(trial, output, here, there)}
    return found

"""What `release_runs` asks of a worker, beyond the requests that the host makes."""

import runpy

from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.rule.trial import Examiner


def figures(suite, request):
    return runpy.run_path(request.path)["figures"](suite.catalogue)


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

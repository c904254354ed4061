"""What the unmutated pin does. It stays in the worker, and each mutant's process inherits it."""

import os
import tempfile
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, partial

from quality.mutants.in_ranks import executed_in, sources_in, traced_step
from quality.mutants.messages import Module
from quality.mutants.patching import EXECUTED, LossCode, running
from quality.mutants.watching import WatchedSearch, planned_cases

from rlparity.host.acceptance.rules import judge_findings, pin_finding, with_stored
from rlparity.model.requests import TIMEOUT_VARIABLE, Plan
from rlparity.worker.handlers.check import check_subject
from rlparity.worker.handlers.replay import replay_witness
from rlparity.worker.sides.step import StepCalls
from rlparity.worker.targets.loading import Suite
from rlparity.worker.targets.subject import Subject

STEPS_TIMEOUT = "90"


@dataclass(eq=False)
class Unmutated:
    """One target of the pin."""

    suite: Suite
    subject: Subject
    plan: Plan
    cases: list
    """Chosen for the pin, and run on each mutant as they are."""
    prints: set = field(default_factory=set)
    failures: set = field(default_factory=set)
    cases_at: dict = field(default_factory=lambda: defaultdict(list))
    """Those that execute each (path, line)."""
    answers: StepCalls | None = None
    """Of a step: the calls that it has answered."""

    @classmethod
    def of(cls, suite, target, plan):
        subject = _without_topic(suite.subject(target))
        return cls(suite, subject, plan, planned_cases(subject, plan))

    def search(self, traced, executed):
        """`executed` gives the places that ran since it was last called."""
        search = WatchedSearch(traced, self.plan)
        self.answers = search.examiner.side.steps
        for planned in self.cases:
            executed()
            prints, failures = search.watch(*planned)
            self.prints |= prints
            self.failures |= failures
            for place in executed():
                self.cases_at[place].append(planned)

    @cached_property
    def calls(self):
        return {each[1] for each in self.prints}

    def moved(self, prints):
        """The outputs that differ from the pin's, on a call that was made of both."""
        return {output for output, call, *_ in prints - self.prints if call in self.calls}

    @cached_property
    def accepted(self):
        findings = check_subject(self.subject, self.plan).findings if self.failures else []
        return [pin_finding(finding, "It is in the pin.", None) for finding in findings]

    def objections(self):
        """A whole `check` of the code that now runs, in a project that has accepted the pin."""
        checked = check_subject(self.subject, with_stored(self.plan, self.accepted))
        judged = judge_findings(
            checked.findings, self.accepted, lambda request: replay_witness(self.suite, request)
        )
        return {finding.id: finding.severity for finding in judged if not finding.accepted}

    @cached_property
    def own_objections(self):
        """There should be none. Any that there are would otherwise count for every mutant."""
        return self.objections() if self.failures else {}


@dataclass
class Baseline:
    code: LossCode
    targets: dict[str, Unmutated]
    steps: dict[str, Unmutated]
    own_tests: dict[str, set] = field(default_factory=dict)
    """The upstream's tests that pass on the pin, each with the statements that it executes."""


BASELINES: dict[str, Baseline] = {}


def baseline_of(suite):
    return BASELINES[suite.source.release.name]


def _without_topic(subject):
    """A topic only asks for the target's row in the report's table across frameworks."""
    return subject.having(topic=None)


def _executed_here():
    places = set(EXECUTED)
    EXECUTED.clear()
    return places


def survey(suite, request):
    warnings.simplefilter("ignore")
    os.environ[TIMEOUT_VARIABLE] = STEPS_TIMEOUT
    name = suite.source.release.name
    chosen = {
        id: Unmutated.of(suite, id, request.plan)
        for id in suite.catalogue.targets
        if request.keyword in id and (request.steps or not suite.subject(id).target.trainer)
    }
    targets = {id: each for id, each in chosen.items() if not each.subject.target.trainer}
    steps = {id: each for id, each in chosen.items() if id not in targets}
    for each in targets.values():
        # Adapters import an upstream's modules at their first call.
        WatchedSearch(each.subject, request.plan).watch(*each.cases[0])
    code = LossCode(name)
    with running(code.traced()):
        for each in targets.values():
            each.search(each.subject, _executed_here)
    with tempfile.TemporaryDirectory() as folder:
        for each in steps.values():
            each.search(traced_step(each.subject, folder), partial(executed_in, folder))
        sources = sources_in(folder) | code.sources
    BASELINES[name] = Baseline(code, targets, steps)
    places = {place for each in chosen.values() for place in each.cases_at}
    return [
        Module(path, source, {line for file, line in places if file == path})
        for path, source in sorted(sources.items())
    ]

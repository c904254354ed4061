"""One worker an upstream, kept for the whole run, and the mutants put to them one by one."""

import random
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

from live import environment_of
from quality.mutants.messages import Judge, Patch, RunOwnTests, Survey, SurveyOwnTests, Verdict
from quality.mutants.population import Mutant, mutants_of

from rlparity.host.limits import DEFAULT_CASES
from rlparity.host.runs.drawing import draw_recipes
from rlparity.host.workers.process import Worker
from rlparity.model.requests import Plan

TESTS = Path(__file__).parents[2]
TIME_LIMIT = 3600.0


@dataclass(frozen=True)
class Outcome:
    mutant: Mutant
    edit: str
    verdict: Verdict
    own_tests: bool | None
    """Whether the upstream's tests catch it; None where they did not run."""


class Campaign(ExitStack):
    def __init__(self, seed, cases=DEFAULT_CASES):
        super().__init__()
        self.seed = seed
        self.plan = Plan(seed=seed, recipes=draw_recipes(seed, cases), illustrate=False)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.workers, self.sources, self.own_tests = {}, {}, {}
        self.population = []

    def add(self, upstream, keyword="", checkout=None, log=None, steps=True):
        environment = environment_of(upstream)
        environment = replace(environment, paths=[*environment.paths, TESTS])
        worker = self.workers[upstream] = self.enter_context(Worker(environment, TIME_LIMIT, log))
        for module in worker.ask(Survey(plan=self.plan, keyword=keyword, steps=steps)):
            self.sources[module.path] = module.source
            self.population += mutants_of(upstream, module)
        if checkout:
            self.own_tests[upstream] = worker.ask(SurveyOwnTests(checkout=str(checkout.resolve())))

    def sample(self, size):
        """Uniform over the executed mutants. A larger sample extends a smaller one."""
        executed = [mutant for mutant in self.population if mutant.executed]
        return sorted(executed, key=lambda m: random.Random(f"{self.seed} {m.id}").random())[:size]

    def judge(self, mutant, most_targets=None, shortcut=True):
        copy, source = self.folder / "mutant.py", mutant.source()
        copy.write_text(source, encoding="utf-8")
        patch = Patch(
            path=mutant.path, copy=str(copy), function=mutant.function, statement=mutant.statement
        )
        worker = self.workers[mutant.upstream]
        verdict = worker.ask(Judge(patch=patch, most_targets=most_targets, shortcut=shortcut))
        compared = self.own_tests.get(mutant.upstream) and verdict.check != "crashed"
        own_tests = worker.ask(RunOwnTests(patch=patch)) if compared else None
        return Outcome(mutant, edit_between(self.sources[mutant.path], source), verdict, own_tests)


def edit_between(source, mutated):
    old, new = source.split("\n"), mutated.split("\n")
    same = SequenceMatcher(None, old, new).get_opcodes()
    _, a, b, c, d = next((each for each in same if each[0] != "equal"), (None, 0, 0, 0, 0))
    return "  ->  ".join(" ".join(" ".join(lines).split()) for lines in (old[a:b], new[c:d]))

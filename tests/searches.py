"""Searching a real upstream in one worker, which imports it once for all targets and seeds."""

from functools import cache
from typing import NamedTuple

from live import environment_of

from rlparity.host.runs.drawing import draw_recipes
from rlparity.host.workers.process import Worker
from rlparity.model.requests import CheckTarget, ListTargets, Plan

_recipes = cache(draw_recipes)


class Searched(NamedTuple):
    targets: list
    coverage: list
    checked: list
    """One for each target and seed."""

    @property
    def findings(self):
        return [finding for each in self.checked for finding in each.findings]

    @property
    def errors(self):
        results = (result for each in self.checked for result in each.results)
        return {(result.target, result.reason) for result in results if result.outcome == "error"}

    def outcomes(self, target):
        (checked,) = (each for each in self.checked if each.info.id == target)
        return {result.check: result.outcome for result in checked.results}

    def wrong(self, target=None):
        wrong = (finding for finding in self.findings if finding.severity == "wrong")
        return [finding for finding in wrong if target in (None, finding.target)]


def search(subject, targets=None, *, seeds=(0,), cases=0, without=(), scripts_for=()):
    """The fixed cases and `cases` drawn ones, on those of the targets that the release has."""
    with Worker(environment_of(subject), timeout=900) as worker:
        listing = worker.ask(ListTargets())
        chosen = [info.id for info in listing.targets if targets is None or info.id in targets]
        checked = [
            worker.ask(CheckTarget(target=target, plan=_plan(seed, cases, target in scripts_for)))
            for target in chosen
            if target not in without
            for seed in seeds
        ]
    assert checked, f"{subject} has none of {targets}"
    return Searched(listing.targets, listing.coverage, checked)


def _plan(seed, cases, illustrate):
    return Plan(seed=seed, recipes=_recipes(seed, cases) if cases else [], illustrate=illustrate)

"""Everything that tests ask of one release, in one worker: importing it takes seconds.

A target may be named with or without its upstream.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from live import environment_of

from rlparity.host.runs.drawing import draw_recipes
from rlparity.host.workers.process import Worker
from rlparity.model.requests import CheckTarget, ListTargets, Plan

IN_WORKER = Path(__file__).with_name("in_worker")
_recipes = cache(draw_recipes)


@dataclass(frozen=True)
class Searched:
    targets: list
    coverage: list
    settings: list
    checked: list
    """One for each target and seed."""
    departing: dict | None
    figures: dict | None

    @property
    def findings(self):
        return [finding for each in self.checked for finding in each.findings]

    @property
    def errors(self):
        results = (result for each in self.checked for result in each.results)
        return {(result.target, result.reason) for result in results if result.outcome == "error"}

    @property
    def unfit(self):
        """Targets that could not be built, or that gave `error`."""
        broken = {info.id for info in self.targets if info.broken}
        return broken | {target for target, _ in self.errors}

    @property
    def unexplained(self):
        """Settings that are not varied, and for which the adapter gives no reason."""
        bare = ("no target has this setting", "only its default is run")
        assert self.settings
        return [entry.name for entry in self.settings if entry.reason in bare]

    def outcomes(self, target):
        (checked,) = self._of(target)
        return {result.check: result.outcome for result in checked.results}

    def findings_of(self, target, *severities):
        return [f for each in self._of(target) for f in each.findings if f.severity in severities]

    def wrong(self, target=None):
        return self.findings_of(target, "wrong")

    def failing(self, target, check):
        """The settings of each finding, notes apart, in which the target fails that check."""
        outcome = self.outcomes(target)[check]
        assert outcome in ("pass", "fail"), f"{target} was not judged on {check}: {outcome}"
        findings = self.findings_of(target, "wrong", "fragile")
        return [finding.settings for finding in findings if check in finding.checks]

    def _of(self, target):
        found = [each for each in self.checked if not target or _among(each.info.id, [target])]
        assert found, f"{target} was not searched"
        return found


def search(
    subject,
    targets=None,
    *,
    seeds=(0,),
    cases=0,
    without=(),
    scripts_for=(),
    plugins=(),
    sweep=False,
    only_defaults=False,
    varying=(),
    figures=None,
):
    """The fixed cases and `cases` drawn ones, on those of the targets that the release has.

    Training steps are slow, so they are searched and swept only where `targets` names them.
    `only_defaults` spares them the cases that vary an option, but for those in `varying`.
    `sweep` calls the targets on one batch, with each value of each option, and gives as
    `departing` those that raise or differ from their reference. `figures` is a file whose
    `figures(catalogue)` runs in the worker.
    """
    environment = environment_of(subject)
    source = replace(environment.source, plugins=[str(each) for each in plugins])
    environment = replace(environment, source=source, paths=[*environment.paths, IN_WORKER])
    with pytest.MonkeyPatch.context() as patch, Worker(environment, timeout=900) as worker:
        # verl chooses another device when it sees that it runs under pytest.
        patch.delenv("PYTEST_CURRENT_TEST", raising=False)
        listing = worker.ask(ListTargets())
        offered = [info.id for info in listing.targets if _is_offered(info, targets)]
        narrowly = partial(_request, "check_with_defaults", varying=varying)
        check = narrowly if only_defaults else CheckTarget
        checked = [
            worker.ask(check(target=id, plan=_plan(seed, cases, _among(id, scripts_for))))
            for id in offered
            if not _among(id, without) and (targets is None or _among(id, targets))
            for seed in seeds
        ]
        assert checked or (sweep and not targets), f"{subject} has none of {targets}"
        return Searched(
            listing.targets,
            listing.coverage,
            listing.settings,
            checked,
            departing=worker.ask(_request("departing", targets=offered)) if sweep else None,
            figures=worker.ask(_request("figures", path=str(figures))) if figures else None,
        )


def _is_offered(info, targets):
    return not info.is_step or _among(info.id, targets or ())


def _among(target_id, names):
    return target_id in names or target_id.partition("/")[2] in names


def _plan(seed, cases, illustrate):
    return Plan(seed=seed, recipes=_recipes(seed, cases) if cases else [], illustrate=illustrate)


def asked_of_each(subject, request, is_wanted):
    """By function target, the answer to a request of `in_worker/requests_of_tests.py`."""
    environment = environment_of(subject)
    environment = replace(environment, paths=[*environment.paths, IN_WORKER])
    with Worker(environment, timeout=900) as worker:
        ids = [each.id for each in worker.ask(ListTargets()).targets if not each.is_step]
        return {id: worker.ask(_request(request, target=id)) for id in filter(is_wanted, ids)}


def _request(name, **fields):
    return SimpleNamespace(handler=f"requests_of_tests:{name}", **fields)

"""Everything that tests ask of one release, in one process: importing it takes seconds."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from live import environment_of, run_in_overlay

from rlparity.model.requests import Plan

SCRIPT = """
import json, os, pathlib
from rlparity.model.recipe import Recipe
from rlparity.model.requests import CheckTarget, ListTargets, Plan, Release, UpstreamSource
from rlparity.worker.listing import list_targets
from rlparity.worker.probes import failure_of
from rlparity.worker.search import check_target
from rlparity.worker.suite import load_suite
from rlparity.worker.trial import Examiner

# verl chooses another device when it sees that it runs under pytest.
os.environ.pop("PYTEST_CURRENT_TEST", None)

def search(suite, targets):
    upstream = suite.source.release.name
    return [
        check_target(suite, CheckTarget(target=f"{{upstream}}/{{name}}", plan=plan))
        for name in targets
        for plan in {plans!r}
    ]

def departs(subject):
    examiner, options = Examiner(subject), subject.target.options
    recipe = subject.target.family.recipes[0]
    for settings in [{{}}, *({{key: x}} for key in options for x in options[key].values)]:
        trial = examiner.trial(recipe, settings)
        if trial.misfit is not None:
            yield "runs"
        for output in subject.target.claims:
            if any(failure_of(c, trial, "reference", output) for c in ("value", "gradient")):
                yield "reference"

suite = load_suite({source!r})
listing, checked = list_targets(suite, ListTargets()), search(suite, {targets!r})
found = {{
    "targets": listing.targets,
    "coverage": listing.coverage,
    "results": [result for each in checked for result in each.results],
    "findings": [finding for each in checked for finding in each.findings],
    "departing": {{
        target.partition("/")[2]: " ".join(sorted(failed))
        for target in (suite.catalogue.targets if {sweep!r} else ())
        if (failed := set(departs(suite.subject(target))))
    }},
}}
{after}
pathlib.Path({path!r}).write_text(json.dumps(found, default=vars))
"""


def run_release(subject, targets=(), *, plans=None, plugins=(), sweep=False, after=""):
    """Lists a release and searches some targets, named without the upstream.

    `sweep` calls every target on one batch, with each value of each option, and gives as
    `departing` those that raise or differ from their reference. `after` is code that adds to
    `found`.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "found.json")
        code = SCRIPT.format(
            source=replace(environment_of(subject).source, plugins=[str(p) for p in plugins]),
            targets=list(targets),
            plans=plans or [Plan(seed=0, recipes=[], illustrate=False)],
            sweep=sweep,
            after=after,
            path=str(path),
        )
        run_in_overlay(subject, code)
        return SimpleNamespace(**json.loads(path.read_text()))


def findings_of(found, target, severities=("wrong",)):
    return [
        finding
        for finding in found.findings
        if finding["target"].partition("/")[2] == target and finding["severity"] in severities
    ]


def failing(found, target, check):
    """The settings of each finding, notes apart, in which the target fails that check."""
    outcomes = [
        result["outcome"]
        for result in found.results
        if (result["target"].partition("/")[2], result["check"]) == (target, check)
    ]
    assert outcomes in (["pass"], ["fail"]), f"{target} was not judged on {check}: {outcomes}"
    findings = findings_of(found, target, ("wrong", "fragile"))
    return [finding["settings"] for finding in findings if check in finding["checks"]]


def unfit(found):
    """Targets that could not be built, or that gave `error`."""
    broken = {target["id"] for target in found.targets if target["broken"]}
    return broken | {result["target"] for result in found.results if result["outcome"] == "error"}

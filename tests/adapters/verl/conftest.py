"""Importing verl takes seconds, so each fixture does all its work in one process."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from live import environment_of, run_in_overlay

from rlparity.model.requests import Plan

SEARCH = """
import json, os, pathlib
from rlparity.model.recipe import Recipe
from rlparity.model.requests import CheckTarget, ListTargets, Plan, Release, UpstreamSource
from rlparity.worker.listing import list_targets
from rlparity.worker.search import check_target
from rlparity.worker.suite import load_suite

# verl chooses another device when it sees that it runs under pytest.
os.environ.pop("PYTEST_CURRENT_TEST", None)
suite = load_suite({source!r})
listing = list_targets(suite, ListTargets())
checked = [
    check_target(suite, CheckTarget(target=target, plan=plan))
    for target in {targets!r} or suite.catalogue.targets
    for plan in {plans!r}
]
found = {{
    "targets": listing.targets,
    "coverage": listing.coverage,
    "results": [result for each in checked for result in each.results],
    "findings": [finding for each in checked for finding in each.findings],
}}
{after}
pathlib.Path({path!r}).write_text(json.dumps(found, default=vars))
"""


@pytest.fixture(scope="session")
def search_verl(tmp_path_factory):
    """Lists a release and checks some targets, or all. `after` is code that adds to `found`."""

    def search(version, targets=(), plans=None, plugins=(), after=""):
        subject, path = f"verl=={version}", tmp_path_factory.mktemp(version) / "found.json"
        code = SEARCH.format(
            source=replace(environment_of(subject).source, plugins=list(plugins)),
            targets=[f"verl/{target}" for target in targets],
            plans=plans or [Plan(seed=0, recipes=[], illustrate=False)],
            after=after,
            path=str(path),
        )
        run_in_overlay(subject, code)
        return SimpleNamespace(**json.loads(path.read_text()))

    return search

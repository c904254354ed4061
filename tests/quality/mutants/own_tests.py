"""The upstream's own CPU tests on the same mutants."""

import os
import tempfile
from pathlib import Path

import pytest
from quality.mutants.baseline import baseline_of
from quality.mutants.forking import Crashed, in_a_fork
from quality.mutants.patching import EXECUTED, running
from quality.mutants.scope import OWN_TESTS

from rlparity.worker.seeding import seed_everything


class _Passes:
    """A pytest plugin. Only the wanted tests run, if any are named."""

    def __init__(self, wanted=None):
        self.wanted, self.passed = wanted, {}

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if self.wanted is None or _name(item) in self.wanted]

    def pytest_runtest_setup(self):
        seed_everything(0)
        EXECUTED.clear()

    def pytest_runtest_makereport(self, item, call):
        if call.when == "call" and call.excinfo is None:
            self.passed[_name(item)] = set(EXECUTED)


def _name(item):
    return str(item.path), item.nodeid.partition("::")[2]


def _passing(files, swaps, wanted=None, *flags):
    plugin = _Passes(wanted)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # No conftest.py is loaded: prime-rl's kills other processes by name. With importlib the
    # checkout stays off sys.path, so that the tests import the pin that is mutated.
    fixed = ["--noconftest", "--import-mode=importlib", "-c", os.devnull, "-p", "no:cacheprovider"]
    with tempfile.TemporaryDirectory() as root, running(swaps):
        quiet = ["-q", "--tb=no", "--assert=plain", f"--rootdir={root}"]
        pytest.main([*map(str, files), *fixed, *quiet, *flags], plugins=[plugin])
    return plugin.passed


def survey(suite, request):
    baseline = baseline_of(suite)
    files = [Path(request.checkout, name) for name in OWN_TESTS[suite.source.release.name]]
    traced = baseline.code.traced()
    baseline.own_tests = in_a_fork(
        lambda: _passing(files, traced, None, "--continue-on-collection-errors")
    )
    return len(baseline.own_tests)


def catches(suite, request):
    baseline, patch = baseline_of(suite), request.patch
    place = patch.path, patch.statement
    wanted = {test for test, executed in baseline.own_tests.items() if place in executed}
    if not wanted:
        return False
    files, swaps = sorted({file for file, _ in wanted}), baseline.code.mutated(patch)
    try:
        return in_a_fork(lambda: _passing(files, swaps, wanted, "-x")).keys() != wanted
    except Crashed:
        return True

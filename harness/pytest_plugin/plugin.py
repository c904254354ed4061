"""The pytest plugin. Every project loads it, so it imports nothing until it meets a target."""

import argparse
import inspect
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest

from rlparity.host.limits import MAX_CASES
from rlparity.pytest_plugin.state import ACTIVE, RunningTest, State

STATE = pytest.StashKey[State]()
SUMMARY = pytest.StashKey[list[str]]()


def _cases(text: str) -> int:
    if not (text.isdecimal() and int(text) <= MAX_CASES):
        raise argparse.ArgumentTypeError(f"takes a number from 0 to {MAX_CASES}, not {text!r}")
    return int(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("rlparity", "checks of RL losses").addoption
    add("--rlparity-seed", type=int, metavar="N", help="Default: a fresh one, which is printed.")
    add("--rlparity-cases", type=_cases, metavar="N", help="Drawn cases after the fixed ones.")
    add("--rlparity-out", metavar="DIR", help="Write the HTML report and the others here.")
    add(
        "--rlparity-fail-on",
        choices=["wrong", "fragile"],
        help="The mildest severity that fails a test. Default: wrong.",
    )
    add(
        "--rlparity-optional",
        action="append",
        metavar="NAME",
        help="Skip, and do not fail, what needs this upstream if it is unavailable.",
    )
    add(
        "--rlparity-source",
        action="append",
        metavar="NAME=DIR",
        help="A local checkout or git repository of an upstream.",
    )


def pytest_configure(config: pytest.Config) -> None:
    given, start = config.option, config.invocation_params.dir
    state = config.stash[STATE] = State(
        root=config.rootpath,
        start=start,
        cases=given.rlparity_cases,
        fail_on=given.rlparity_fail_on,
        optional=given.rlparity_optional or [],
        sources=[_from(start, each) for each in given.rlparity_source or []],
        out=start / given.rlparity_out if given.rlparity_out else None,
    )
    if given.rlparity_seed is not None:
        state.seed = given.rlparity_seed
    if agreed := getattr(config, "workerinput", {}).get("rlparity"):
        state.seed, state.shared = agreed["seed"], Path(agreed["shared"])
    ACTIVE.append(state)


def _from(start: Path, source: str) -> str:
    """A test may change the working directory before the folder is needed."""
    name, _, folder = source.partition("=")
    return f"{name}={start / Path(folder).expanduser()}" if folder else source


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Called by pytest-xdist in the controller, for each of its workers."""
    state = node.config.stash[STATE]
    state.shared = state.shared or Path(tempfile.gettempdir(), f"rlparity-{os.urandom(12).hex()}")
    node.workerinput["rlparity"] = {"seed": state.seed, "shared": str(state.shared)}


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: object
) -> pytest.Collector | list[pytest.Collector] | None:
    # Whatever has a target has imported the decorator's module.
    attribute = getattr(sys.modules.get("rlparity.api"), "TARGET_ATTRIBUTE", None)
    function: Any = obj.__func__ if type(obj) is staticmethod else obj
    # Statically, since a mock or a lazy module answers to any name.
    if attribute is None or inspect.getattr_static(function, attribute, None) is None:
        return None
    from rlparity.pytest_plugin.items import collect

    return collect(collector, name, function, collector.config.stash[STATE])


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.config.stash[STATE].test = RunningTest(item.path, item.nodeid.partition("::")[2])


def pytest_sessionfinish(session: pytest.Session) -> None:
    config, state = session.config, session.config.stash[STATE]
    if state.used and not hasattr(config, "workerinput"):
        lines, written = state.session.conclude()
        config.stash[SUMMARY] = lines
        if not written and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if lines := config.stash.get(SUMMARY, []):
        terminalreporter.section("rlparity")
        for line in lines:
            terminalreporter.line(line)


def pytest_unconfigure(config: pytest.Config) -> None:
    state = config.stash.get(STATE, None)
    if state is None:
        return
    ACTIVE[:] = [each for each in ACTIVE if each is not state]
    if "session" in vars(state):
        state.session.close()
    if state.shared and not hasattr(config, "workerinput"):
        shutil.rmtree(state.shared, ignore_errors=True)

"""Parity as one assertion inside an ordinary test."""

import atexit
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from unittest import SkipTest

from rlparity.api import Claims, Domain, declaration, settled
from rlparity.host.errors import UsageError
from rlparity.host.limits import MAX_CASES
from rlparity.pytest_plugin.judgement import failure_text, judge
from rlparity.pytest_plugin.state import ACTIVE, State
from rlparity.references import Reference
from rlparity.worker.targets.loading import declared_target


def assert_parity(
    function: Callable[..., Any],
    claim: Claims = None,
    *,
    micro_batches: bool = False,
    domain: Domain | None = None,
    exempt: Mapping[str, str] | None = None,
    arguments: Mapping[str, str] | None = None,
    seed: int | None = None,
    cases: int | None = None,
) -> None:
    """Run every check on a function, and raise AssertionError if a finding fails it.

    The claim and its options are those of `rlparity.target`; a marked function needs none.
    """
    __tracebackhide__ = True
    if not callable(function) or isinstance(function, Reference):
        raise TypeError(f"assert_parity takes a function of a batch first, not {function!r}")
    if cases is not None and not 0 <= cases <= MAX_CASES:
        raise ValueError(f"cases takes a number from 0 to {MAX_CASES}, not {cases!r}")
    target = declared_target(function)
    if target is None or claim is not None:
        target = settled(declaration(claim, micro_batches, domain, exempt, arguments)(function))
    elif micro_batches or domain or exempt or arguments:
        raise TypeError("a marked function has its own options; to change them, give a claim too")

    state = ACTIVE[-1] if ACTIVE else _without_plugin()
    if test := state.test:
        test.assertions += 1
        path = test.path
        name = test.name.replace("::", ".") + f"-{test.assertions}" * (test.assertions > 1)
    else:
        caller = inspect.stack(0)[1]
        path, name = Path(caller.filename), getattr(function, "__name__", caller.function)
    try:
        run = state.session.check(path, name, target, seed, cases)
    except UsageError as error:
        raise AssertionError(str(error)) from None
    # No script could load a function that a test makes.
    run = replace(run, findings=[replace(finding, script=None) for finding in run.findings])
    state.session.keep(f"{path}::{name}", run)
    judgement = judge(run)
    if judgement.outcome == "fail":
        raise AssertionError(failure_text(state, run, judgement))
    if judgement.outcome == "skip":
        raise SkipTest(judgement.text)


@cache
def _without_plugin() -> State:
    state = State(root=Path.cwd(), start=Path.cwd())
    atexit.register(state.session.close)
    return state

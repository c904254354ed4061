"""A target as a node of pytest's tree, with one test a check."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from rlparity.api import DECLARED, TARGET_ATTRIBUTE
from rlparity.host.errors import UsageError
from rlparity.model.checks import CHECKS
from rlparity.pytest_plugin.judgement import failure_text, judge
from rlparity.pytest_plugin.state import State
from rlparity.worker.targets.loading import marked_target


def collect(
    parent: pytest.Module | pytest.Class, name: str, function: Callable[..., Any], state: State
) -> pytest.Collector | list[pytest.Collector]:
    if isinstance(parent, pytest.Class):
        raise parent.CollectError(
            f"{name}: a target stands outside any class. In a method, call rlparity.assert_parity."
        )
    held = vars(parent.obj)
    own_name = getattr(function, "__name__", name)
    if own_name != name and held.get(own_name) is function:
        return []  # A second name for one target.
    if any(_was_replaced(each, name, held) for each in DECLARED):
        raise parent.CollectError(f"{parent.path.name} has two targets with the name {name}.")
    return TargetNode.from_parent(parent, name=name, function=function, state=state)


def _was_replaced(function: Callable[..., Any], name: str, held: dict[str, Any]) -> bool:
    plain, declared = inspect.unwrap(function), getattr(function, TARGET_ATTRIBUTE)
    if getattr(plain, "__globals__", None) is not held or plain.__qualname__ != name:
        return False
    others = (inspect.getattr_static(value, TARGET_ATTRIBUTE, None) for value in held.values())
    return not any(declared is other for other in others)


class TargetNode(pytest.Collector):
    def __init__(self, *, function: Callable[..., Any], state: State, **node: Any) -> None:
        super().__init__(**node)
        self.function, self.state = function, state
        for mark in getattr(function, "pytestmark", []):
            self.own_markers.append(mark)
            self.keywords[mark.name] = mark

    def collect(self) -> Iterator[pytest.Item]:
        for check in CHECKS:
            yield CheckItem.from_parent(self, name=check, target=self)


class CheckItem(pytest.Item):
    def __init__(self, *, target: TargetNode, **node: Any) -> None:
        super().__init__(**node)
        self.target = target

    def runtest(self) -> None:
        node, state = self.target, self.target.state
        declared = marked_target(node.function)
        try:
            run = state.session.check_once(node.nodeid, self.path, node.name, declared)
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        judgement = judge(run, self.name)
        if judgement.outcome == "fail":
            pytest.fail(failure_text(state, run, judgement), pytrace=False)
        if judgement.outcome == "known":
            pytest.xfail(judgement.text)
        if judgement.outcome == "skip":
            # Reported at the target, and not at this line.
            raise pytest.skip.Exception(judgement.text, _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        code = getattr(inspect.unwrap(self.target.function), "__code__", None)
        here = code is not None and Path(code.co_filename) == self.path
        line = code.co_firstlineno - 1 if code and here else 0
        return self.path, line, f"{self.target.name}: {self.name}"

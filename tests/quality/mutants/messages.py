"""What the campaign asks of a worker, and the answers."""

from dataclasses import dataclass, field

from rlparity.model.requests import Plan, Request


@dataclass(frozen=True)
class Module:
    path: str
    """From the top-level package on."""
    source: str
    executed: set[int]
    """The first lines of the statements that some case executes."""


class Survey(Request[list[Module]]):
    """Runs the unmutated pin, and remembers which cases execute each statement."""

    handler = "quality.mutants.baseline:survey"

    plan: Plan
    keyword: str = ""
    steps: bool = True


@dataclass(frozen=True, kw_only=True)
class Patch:
    path: str
    copy: str
    """A temporary file with the module's mutated source."""
    function: str
    statement: int

    @property
    def place(self):
        return self.path, self.statement


@dataclass(frozen=True, kw_only=True)
class Verdict:
    check: str
    """ "caught", "survived" or "crashed"."""
    detail: str = ""
    by_shortcut: bool = False
    in_a_step: bool = False
    """No function target executes its statement."""
    upgrade: bool = False
    only_metrics: bool = False
    """Of the outputs on which `check` saw other numbers than the pin's, all are only logged."""
    moved: list[str] = field(default_factory=list)
    """The targets and outputs with other numbers, of those that were tried."""


class Judge(Request[Verdict]):
    handler = "quality.mutants.judging:judge"

    patch: Patch
    most_targets: int | None = None
    shortcut: bool = True


class SurveyOwnTests(Request[int]):
    """Answers with the number that pass on the unmutated pin."""

    handler = "quality.mutants.own_tests:survey"

    checkout: str


class RunOwnTests(Request[bool]):
    handler = "quality.mutants.own_tests:catches"

    patch: Patch

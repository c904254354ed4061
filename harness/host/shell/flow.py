"""Following a script's branches and loops, also where it is not known which way they go."""

import fnmatch
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from rlparity.host.errors import UsageError
from rlparity.host.shell import syntax
from rlparity.host.shell.builtins import INPUT
from rlparity.host.shell.conditions import Condition
from rlparity.host.shell.expansion import Expander
from rlparity.host.shell.marks import Status, is_unknown, marks_in, plain, unknown_marks
from rlparity.host.shell.syntax import Command
from rlparity.host.shell.variables import OUTPUT, ShellState

MOST_COMMANDS = 100_000


@dataclass
class Leaving(Exception):
    kind: str
    """ "exit", "return", "break" or "continue"."""
    status: Status
    place: str


class Flow(Expander):
    file: str
    written: set[str]
    """The files that the script would have written by now."""
    commands_read = 0
    _strayed: list[tuple[str, ShellState, str]]
    """Branches that may have left early: how, in which state, and the marks of that."""

    @abstractmethod
    def simple(self, command: syntax.Simple) -> Status: ...

    @abstractmethod
    def path_of(self, word: str) -> str: ...

    def run(self, command: Command) -> Status:
        self.commands_read += 1
        if self.commands_read > MOST_COMMANDS:
            raise UsageError(f"{self.place}: past the limit of {MOST_COMMANDS:,} commands.")
        status = self._status_of(command)
        self.state.variables["?"] = {"0": f"{int(not status.ok)}{status.marks}"}
        return status

    def _status_of(self, command: Command) -> Status:
        match command:
            case syntax.Simple():
                return self.simple(command)
            case syntax.Redirected():
                return self._redirected(command)
            case syntax.Block(commands, True):
                return self.in_a_subshell(partial(self.run, syntax.Block(commands)))
            case syntax.Block(commands):
                return [Status(), *map(self.run, commands)][-1]
            case syntax.Pipeline([*firsts, last]):
                given = self.output_of(syntax.Pipeline(firsts) if firsts[1:] else firsts[0])
                piped = syntax.Redirected(last, [syntax.Text(given, True)])
                return self.in_a_subshell(partial(self.run, piped))
            case syntax.Negated(body):
                return self.run(body).negated()
            case syntax.Branch():
                return self._branch(command)
            case syntax.CaseOf():
                return self._case(command)
            case syntax.ForEach() | syntax.Loop():
                with self.catching("break"):
                    self._loop(command)
            case syntax.FunctionDefinition(name, body):
                self.state.functions[name] = body, self.file
            case syntax.Conditional(words):
                return Condition(self, words).status()
            case syntax.Calculation(expression):
                value = self.calculate(self.text(expression))
                return Status(plain(value) != "0", marks_in(value))
        return Status()

    def output_of(self, command: Command) -> str:
        with self.with_variable(OUTPUT, None):
            status = self.in_a_subshell(partial(self.run, command))
            self.state.variables["?"] = {"0": f"{int(not status.ok)}{status.marks}"}
            return self.state.get(OUTPUT) or ""

    def in_a_subshell(self, run: Callable[[], Status], state: ShellState | None = None) -> Status:
        outer, file, strayed = self.state, self.file, self._strayed
        self.state, self._strayed = state or outer.copy(), []
        self.state.variables.pop(OUTPUT, None)
        try:
            return run()
        except Leaving as left:
            return left.status
        finally:
            outer.print(self.state.get(OUTPUT) or "")
            self.state, self.file, self._strayed = outer, file, strayed

    @contextmanager
    def with_variable(self, name: str, value: str | None) -> Iterator[None]:
        before = self.state.variables.pop(name, None)
        self.state.variables |= {} if value is None else {name: {"0": value}}
        try:
            yield
        finally:
            self.state.variables.pop(name, None)
            self.state.variables |= {} if before is None else {name: before}

    @contextmanager
    def catching(self, kind: str) -> Iterator[list[Status]]:
        """Here the branches that left in this way join again. It gives their statuses."""
        caught: list[Status] = []
        earlier = len(self._strayed)
        try:
            yield caught
        except Leaving as left:
            if left.kind != kind:
                raise
            caught.append(left.status)
        for each in [each for each in self._strayed[earlier:] if each[0] == kind]:
            self._strayed.remove(each)
            self.state = self.state.or_else(each[1], each[2])
            caught.append(Status(marks=each[2]))

    def _redirected(self, command: syntax.Redirected) -> Status:
        if command.written:
            self.written.update(self.path_of(self.text(each)) for each in command.written)
            with self.with_variable(OUTPUT, None):
                return self.run(
                    syntax.Redirected(command.body, command.given, command.reads_a_file)
                )
        if command.given is None and not command.reads_a_file:
            return self._status_of(command.body)
        with self.with_variable(INPUT, None if command.given is None else self.text(command.given)):
            return self.run(command.body)

    def _branch(self, command: syntax.Branch) -> Status:
        status = self.run(command.condition)
        ways = [(command.then, Status()), (command.otherwise, Status(False))]
        return self._any_of(ways if status.ok else ways[::-1], status.marks)

    def _case(self, command: syntax.CaseOf) -> Status:
        subject = self.text(command.subject)
        arms = [([self.pattern(each) for each in words], body) for words, body in command.arms]
        if not any("*" in patterns for patterns, _ in arms):
            arms.append((["*"], syntax.Block([])))
        marks = marks_in(subject, *(each for patterns, _ in arms for each in patterns))
        arms.sort(
            key=lambda arm: not any(fnmatch.fnmatchcase(plain(subject), plain(p)) for p in arm[0])
        )
        return self._any_of([(body, Status()) for _, body in arms], unknown_marks(marks))

    def _any_of(self, ways: Sequence[tuple[Command | None, Status]], marks: str) -> Status:
        """The first way is the likeliest. Each has a status for when it has no command.

        A script that would stop for want of a variable goes on: the variable's mark says enough.
        """
        if not marks:
            return self.run(ways[0][0]) if ways[0][0] else ways[0][1]
        before, doubt = self.state, unknown_marks(marks)
        ended: list[tuple[ShellState, Status]] = []
        left: list[tuple[ShellState, Leaving]] = []
        for command, status in ways:
            self.state = before.copy()
            try:
                status = self.run(command) if command else Status(status.ok, marks)
                ended.append((self.state, status))
            except Leaving as leaving:
                left.append((self.state, leaving))
                if not doubt and (leaving.kind != "exit" or leaving.status.ok):
                    raise
            if ended and not doubt:
                break
        others = left if ended else left[1:]
        self._strayed += [
            (each.kind, state, doubt) for state, each in others if each.kind != "exit"
        ]
        if not ended:
            self.state = left[0][0]
            raise left[0][1]
        (self.state, status), *other_ends = ended
        for state, other in other_ends:
            self.state = self.state.or_else(state, doubt)
            differs = doubt * (other.ok != status.ok)
            status = Status(status.ok, marks_in(status.marks, other.marks, differs))
        return status

    def _loop(self, command: syntax.ForEach | syntax.Loop) -> None:
        if isinstance(command, syntax.ForEach):
            for value in self.fields(command.words):
                self.state.set(command.name, value)
                with self.catching("continue"):
                    self.run(command.body)
            return
        before, earlier = None, len(self._strayed)
        # One that waits or retries is followed until it may end, or a round changes nothing.
        while before != (before := self._without_output()) and not self._strayed[earlier:]:
            status = self.run(command.condition)
            if status.ok or is_unknown(status.marks):
                with self.catching("continue"):
                    ways = [(command.body, Status()), (None, Status())]
                    self._any_of(ways, unknown_marks(status.marks))
            if not status.ok or is_unknown(status.marks):
                return
            if command.advance:
                self.run(command.advance)

    def _without_output(self) -> object:
        return {name: value for name, value in self.state.variables.items() if name != OUTPUT}

"""Going through a script's commands, and noting each program that it would start."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from rlparity.host.documents import read_text
from rlparity.host.errors import UsageError
from rlparity.host.shell import syntax
from rlparity.host.shell.builtins import BUILTINS
from rlparity.host.shell.expansion import GUESS, MOST_WORDS
from rlparity.host.shell.flow import Flow, Leaving
from rlparity.host.shell.launchers import SHELLS, Started, innermost
from rlparity.host.shell.marks import Marks, Status, marks_in, plain
from rlparity.host.shell.parsing import DECLARING, parse_script
from rlparity.host.shell.variables import ARGUMENTS, Elements, ShellState, listed

LARGEST_SCRIPT = 2**20
COMMAND_LINE = "the command"
_SETS_UP_THE_MACHINE = r"activate|conda\.sh|\.bashrc|\.?(bash_)?profile"


class ScriptReader(Flow):
    def __init__(
        self, programs: Collection[str], variables: Mapping[str, str], folder: str
    ) -> None:
        """`programs` may follow a launcher, and `variables` are the script's environment."""
        self.programs, self.marks = programs, Marks()
        self.state = _fresh_state(variables, folder)
        self.file = self.place = COMMAND_LINE
        self.written, self._strayed = set(), []
        self.started: list[Started] = []
        self.unread: list[str] = []
        """Other scripts that it takes in or starts, and that are not here."""
        self.exit: str | None = None
        """Where it ends early."""
        self._locals: list[dict[str, Elements | None]] = []

    def read_command(self, words: Sequence[str]) -> None:
        """As a shell has split it, with any VAR=value before the program."""
        self._guarded(lambda: self._start(["env", *words] if "=" in words[0] else list(words)))

    def read_file(self, path: Path, arguments: Sequence[str]) -> None:
        self._guarded(partial(self._script, str(path), list(arguments)))

    def _guarded(self, read: Callable[[], Status]) -> None:
        try:
            read()
        except Leaving as left:
            self.exit = left.place
        except RecursionError:
            raise UsageError(f"{self.place}: it calls itself, or is nested too deeply.") from None

    def path_of(self, word: str) -> str:
        return os.path.normpath(os.path.join(plain(self.state.get("PWD") or ""), plain(word)))

    def simple(self, command: syntax.Simple) -> Status:
        self.place = f"{self.file}:{command.line}" if self.file != COMMAND_LINE else self.file
        place = self.place
        if not command.words:
            self.state.variables["?"] = {"0": "0"}
            for each in command.assignments:
                self._assign(each)
            last = self.state.get("?") or ""
            return Status(plain(last) == "0", marks_in(last))
        if any(command.words[0] == [syntax.Text(each)] for each in DECLARING):
            return self._declare(command.words)
        words = self.fields([each for each in command.words if isinstance(each, list)])
        with ExitStack() as stack:
            for each in command.assignments:
                stack.enter_context(self.with_variable(each.name, self.text(each.value)))
            self.place, own = place, [each.name for each in command.assignments]
            return self._call(words, own) if words else Status()

    def _call(self, words: list[str], exported: list[str]) -> Status:
        name, arguments = plain(words[0]), words[1:]
        if name in self.state.functions:
            return self._function(name, arguments)
        if name in ("exit", "return", "break", "continue"):
            code = "".join(arguments) if name in ("exit", "return") else ""
            raise Leaving(name, Status(plain(code) in ("", "0"), marks_in(code)), self.place)
        if name == "eval":
            return self._text(" ".join(arguments))
        if name in ("source", ".") and arguments:
            return self._sourced(arguments[0], arguments[1:])
        if name in BUILTINS and (status := BUILTINS[name](self, arguments)) is not None:
            return status
        status = self._start(words, exported)
        if name == "exec" and arguments:
            raise Leaving("exit", Status(), self.place)
        return status

    def _start(self, words: list[str], exported: Sequence[str] = ()) -> Status:
        variables = self.state.environment() | {k: self.state.get(k) or "" for k in exported}
        folder = self.state.get("PWD") or ""
        script = None if self.file == COMMAND_LINE else os.path.abspath(self.file)
        outer = Started(
            words=words, variables=variables, folder=folder, place=self.place, script=script
        )
        started = innermost(outer, self.programs)
        name = started.program
        if name in SHELLS or name.lower().endswith((".sh", ".slurm")):
            state = _fresh_state(started.variables, started.folder)
            words = started.words[name in SHELLS :]
            return self.in_a_subshell(partial(self._shell, words), state)
        self._note_writes(name, started.words[1:])
        changed = self.unknown("a file that the script writes before the command")
        words = [each + changed * (self.path_of(each) in self.written) for each in started.words]
        self.started.append(replace(started, words=words))
        marks = self.unknown(f"`{plain(' '.join(outer.words))[:40]}`")
        self.state.print(f"{GUESS}{marks}\n")
        return Status(False, marks)

    def _note_writes(self, name: str, arguments: list[str]) -> None:
        if name == "tee" or (name in ("sed", "perl", "yq") and re.search(r"-p?i", str(arguments))):
            self.written.update(map(self.path_of, arguments[1 - (name == "tee") :]))
        elif name in ("cp", "mv", "ln"):
            self.written.update(map(self.path_of, arguments[-1:]))

    def _shell(self, words: list[str]) -> Status:
        while words and words[0][:1] in ("-", "+"):
            flags = words.pop(0)
            if re.fullmatch("-[a-z]*c", flags) and words:
                self.state.variables[ARGUMENTS] = listed(words[2:])
                return self._text(words[0])
            del words[: flags.endswith("o")]
        if not words or not self._is_here(words[0]):
            return Status(False, self.unknown("a script that is not here"))
        return self._script(words[0], words[1:])

    def _is_here(self, script: str) -> bool:
        if not (found := os.path.isfile(self.path_of(script))):
            self.unread.append(f"{plain(script)} ({self.place})")
        return found

    def _script(self, script: str, arguments: list[str]) -> Status:
        self.state.set("0", plain(script))
        self.state.variables[ARGUMENTS] = listed(arguments)
        return self._file(script)

    def _file(self, script: str) -> Status:
        path = Path(self.path_of(script))
        if len(text := read_text(path)) > LARGEST_SCRIPT:
            raise UsageError(f"{script}: larger than the limit of 1 MB for a script.")
        self.file = os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
        with self.with_variable("BASH_SOURCE", plain(script)):
            return self.run(parse_script(plain(text), self.file))

    def _text(self, text: str) -> Status:
        line = self.place.rpartition(":")[2]
        return self.run(parse_script(text, self.file, int(line) if line.isdecimal() else 1))

    def _sourced(self, script: str, arguments: list[str]) -> Status:
        if re.fullmatch(_SETS_UP_THE_MACHINE, os.path.basename(script)) or not self._is_here(
            script
        ):
            return Status()
        return self._called(partial(self._file, script), arguments or None)

    def _function(self, name: str, arguments: list[str]) -> Status:
        body, file = self.state.functions[name]

        def run() -> Status:
            self.file = file
            return self.run(body)

        self._locals.append({})
        try:
            return self._called(run, arguments)
        finally:
            for each, before in self._locals.pop().items():
                self.state.variables.pop(each, None)
                self.state.variables |= {} if before is None else {each: before}

    def _called(self, run: Callable[[], Status], arguments: list[str] | None) -> Status:
        file = self.file
        with ExitStack() as stack:
            if arguments is not None:
                stack.enter_context(self.with_variable(ARGUMENTS, None))
                self.state.variables[ARGUMENTS] = listed(arguments)
            with self.catching("return") as statuses:
                statuses.append(run())
        self.file = file
        return Status(statuses[0].ok, marks_in(*(each.marks for each in statuses)))

    def _declare(self, words: list[syntax.Word | syntax.Assignment]) -> Status:
        state, (command, *texts) = (
            self.state,
            self.fields([w for w in words if isinstance(w, list)]),
        )
        flags = "".join(each[1:] for each in texts if each.startswith("-"))
        assignments = [each for each in words if isinstance(each, syntax.Assignment)]
        named = [each.partition("=") for each in texts if not each.startswith("-")]
        assignments += [
            syntax.Assignment(plain(name), None, False, [syntax.Text(value, True)])
            for name, equals, value in named
            if equals
        ]
        names = {*(plain(each[0]) for each in named), *(each.name for each in assignments)}
        if self._locals and command in ("local", "declare", "typeset") and "g" not in flags:
            self._locals[-1] = {name: state.variables.get(name) for name in names} | self._locals[
                -1
            ]
            for name in names - {each.name for each in assignments}:
                state.variables.pop(name, None)
        state.associative |= names if "A" in flags else set()
        state.exported |= names if command == "export" or "x" in flags else set()
        for each in assignments:
            if "n" in flags and command != "export":
                raise UsageError(f"{self.place}: references (`{command} -n`) are not followed.")
            self._assign(
                replace(each, value=[syntax.Calculation(each.value)]) if "i" in flags else each
            )
        return Status()

    def _assign(self, assignment: syntax.Assignment) -> None:
        name = assignment.name
        if assignment.elements is None:
            key, marks = self.index(name, assignment.index) if assignment.index else ("0", "")
            value = self.text(assignment.value) + marks
            before = self.state.variables.get(name, {}).get(key, "") * assignment.appends
            self.state.set(name, before + value, key)
            self.marks.note_holder(name, value)
        elif name in self.state.associative:
            pairs = (self.text(each)[1:].partition("]=") for each in assignment.elements)
            kept = self.state.variables.get(name, {}) if assignment.appends else {}
            self.state.variables[name] = kept | {plain(key): value for key, _, value in pairs}
        else:
            values = self.state.values(name) * assignment.appends + self.fields(assignment.elements)
            if len(values) > MOST_WORDS:
                raise self.too_large()
            self.state.variables[name] = listed(values)


def _fresh_state(variables: Mapping[str, str], folder: str) -> ShellState:
    state = ShellState({name: {"0": value} for name, value in variables.items()})
    state.exported = frozenset(variables)
    state.set("PWD", folder)
    return state

"""The commands that only change the shell's own state, or print what their arguments say."""

import os
import re
from collections.abc import Callable
from functools import partial

from rlparity.host.shell.conditions import Condition
from rlparity.host.shell.expansion import GUESS, MOST_WORDS, Expander
from rlparity.host.shell.marks import Status, marked, marks_in, plain
from rlparity.host.shell.scanning import unescaped
from rlparity.host.shell.syntax import Text
from rlparity.host.shell.variables import ARGUMENTS, listed

INPUT = "/dev/stdin"
"""Among the variables."""
Builtin = Callable[[Expander, list[str]], Status | None]
"""None if these arguments take the real program."""


def _operands(arguments: list[str]) -> list[str]:
    return [each for each in arguments if not each.startswith("-")]


def _folder(shell: Expander) -> str:
    return shell.state.get("PWD") or ""


def _absolute(shell: Expander, path: str) -> str:
    return os.path.normpath(os.path.join(_folder(shell), path))


def _printing(edit: Callable[[Expander, list[str]], str]) -> Builtin:
    def run(shell: Expander, arguments: list[str]) -> Status | None:
        try:
            text = edit(shell, [plain(each) for each in _operands(arguments)])
        except (IndexError, ValueError):
            return None
        shell.state.print(marked(text, marks_in(*arguments)) + "\n")
        return Status()

    return run


def _sequence(_: Expander, numbers: list[str]) -> str:
    *before, last = map(int, numbers)
    first, step, *_others = [*before, 1, 1]
    found = range(first, last + 1, step)
    return "\n".join(map(str, found[: MOST_WORDS + 1]))


def _echo(shell: Expander, arguments: list[str]) -> Status:
    flags = arguments[0] if arguments and re.fullmatch("-[neE]+", arguments[0]) else ""
    text = " ".join(arguments[bool(flags) :])
    shell.state.print((unescaped(text) if "e" in flags else text) + "\n" * ("n" not in flags))
    return Status()


def _printf(shell: Expander, arguments: list[str]) -> Status:
    name = arguments[1] if arguments[:1] == ["-v"] and arguments[1:] else None
    form, *values = arguments[2 if name else 0 :] or [""]
    slots = len(re.findall("%[sd]", form))
    if re.search("%(?![sd])", form):
        text = GUESS + shell.unknown("the output of `printf`")
    else:
        rounds = [values[n : n + slots] for n in range(0, len(values), slots)] if slots else []
        filled = (tuple([*each, *[""] * slots][:slots]) for each in rounds or [[]])
        text = "".join(unescaped(form).replace("%d", "%s") % each for each in filled)
    (partial(shell.state.set, name) if name else shell.state.print)(text)
    return Status()


def _cat(shell: Expander, arguments: list[str]) -> Status | None:
    if arguments or (given := shell.state.get(INPUT)) is None:
        return None
    shell.state.print(given)
    return Status()


def _cd(shell: Expander, arguments: list[str]) -> Status:
    state = shell.state
    back = state.get("OLDPWD") if arguments == ["-"] else state.get("HOME")
    new = _absolute(shell, next(iter(_operands(arguments)), back or ""))
    state.set("OLDPWD", _folder(shell))
    state.set("PWD", new)
    return Status()


def _set(shell: Expander, arguments: list[str]) -> Status:
    rest = list(arguments)
    while rest and rest[0] != "--" and rest[0][:1] in ("-", "+"):
        flags = rest.pop(0)
        named = rest.pop(0) if flags.endswith("o") and rest else ""
        if "a" in flags or named == "allexport":
            shell.state.exports_all = flags[0] == "-"
    if rest:
        shell.state.variables[ARGUMENTS] = listed(rest[rest[0] == "--" :])
    return Status()


def _shift(shell: Expander, arguments: list[str]) -> Status:
    count, values = shell.calculate("".join(arguments) or "1"), shell.state.values(ARGUMENTS)
    if int(plain(count)) > len(values):
        return Status(False)
    left = values[int(plain(count)) :]
    shell.state.variables[ARGUMENTS] = listed([each + marks_in(count) for each in left])
    return Status()


def _unset(shell: Expander, arguments: list[str]) -> Status:
    for name, _, index in (each.rstrip("]").partition("[") for each in _operands(arguments)):
        elements = shell.state.variables.pop(name, {})
        if index:
            shell.state.variables[name] = {k: x for k, x in elements.items() if k != index}
    return Status()


def _let(shell: Expander, arguments: list[str]) -> Status:
    value = shell.calculate(",".join(arguments))
    return Status(plain(value) != "0", marks_in(value))


def _read(shell: Expander, arguments: list[str]) -> Status:
    state, rest, options = shell.state, list(arguments), {}
    while rest and rest[0].startswith("-"):
        flags = rest.pop(0)
        options[flags[-1]] = rest.pop(0) if flags[-1] in "adnNptu" and rest else ""
    names = [options["a"]] if "a" in options else rest or ["REPLY"]
    if (given := state.get(INPUT)) is None:
        return _set_to_the_unknown("read", shell, names)
    end = options.get("d", "\n")
    line, found, left = given.partition(end) if end else (given, "", "")
    state.set(INPUT, left)
    between = (state.get("IFS") or "").strip()[:1] or None
    values = line.strip().split(between, -1 if "a" in options else len(names) - 1)
    if "a" in options:
        state.variables[names[0]] = listed(values)
    for name, value in zip(rest or ["REPLY"], [*values, *[""] * len(names)], strict=False):
        state.set(name, value)
    return Status(bool(found), marks_in(given))


def _getopts(shell: Expander, arguments: list[str]) -> Status:
    state, (known, name, *_) = shell.state, [*arguments, "", ""]
    index = int(plain(shell.calculate(state.get("OPTIND") or "1")))
    word, following, *_ = [*(arguments[2:] or state.values(ARGUMENTS))[index - 1 :], "", ""]
    if not re.match(r"-\w", word):
        return Status(False, marks_in(word))
    takes_one = f"{word[1]}:" in known
    if word[2:] and not takes_one:
        return _set_to_the_unknown("getopts", shell, [name, "OPTARG"])
    state.set(name, word[1] if word[1] in known else "?")
    state.set("OPTARG", word[2:] or following)
    state.set("OPTIND", str(index + 1 + (takes_one and not word[2:])))
    return Status()


def _set_to_the_unknown(command: str, shell: Expander, arguments: list[str]) -> Status:
    marks = shell.unknown(f"`{command}`")
    for name in _operands(arguments):
        shell.state.variables[name] = listed([GUESS + marks])
    return Status(False, marks)


def _test(shell: Expander, arguments: list[str]) -> Status:
    return Condition(shell, [[Text(each, True)] for each in arguments]).status()


BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys((":", "true", "trap", "shopt", "ulimit", "umask"), lambda *_: Status()),
    "false": lambda *_: Status(False),
    "[": lambda shell, arguments: _test(shell, arguments[:-1]),
    "test": _test,
    "echo": _echo,
    "printf": _printf,
    "cat": _cat,
    "cd": _cd,
    "pushd": _cd,
    "popd": lambda shell, _: _cd(shell, ["-"]),
    "set": _set,
    "shift": _shift,
    "unset": _unset,
    "let": _let,
    "read": _read,
    "getopts": _getopts,
    "mapfile": partial(_set_to_the_unknown, "mapfile"),
    "readarray": partial(_set_to_the_unknown, "readarray"),
    "pwd": _printing(lambda shell, _: _folder(shell)),
    "dirname": _printing(lambda _, given: os.path.dirname(given[0].rstrip("/")) or "."),
    "basename": _printing(
        lambda _, given: os.path.basename(given[0].rstrip("/")).removesuffix("".join(given[1:]))
    ),
    "realpath": _printing(lambda shell, given: _absolute(shell, given[0])),
    "readlink": _printing(lambda shell, given: _absolute(shell, given[0])),
    "seq": _printing(_sequence),
}

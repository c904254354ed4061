"""From words to values: parameters, arithmetic, braces, splitting and patterns."""

import fnmatch
import glob
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

from rlparity.host.errors import UsageError
from rlparity.host.shell.arithmetic import Arithmetic
from rlparity.host.shell.marks import Marks, is_unknown, marked, marks_in, plain, unknown_marks
from rlparity.host.shell.syntax import Calculation, Command, Parameter, Substitution, Text, Word
from rlparity.host.shell.variables import ARGUMENTS, ShellState

LONGEST_VALUE, MOST_WORDS, LONGEST_TO_MATCH = 1_000_000, 10_000, 1_000
GUESS = "1"
"""For a program's output: a number, a name and a path alike."""
Piece = tuple[str, str]
"""Text, and how it was written: "quoted", "bare", "split" at its blanks, or a "break" in a list."""
_BRACES = re.compile(r"\{(?:(-?\d+)\.\.(-?\d+)|([^{}]*,[^{}]*))\}")


class Expander(ABC):
    state: ShellState
    marks: Marks
    place: str

    @abstractmethod
    def output_of(self, command: Command) -> str: ...

    def unknown(self, what: str) -> str:
        return self.marks.unknown(f"{what} at {self.place}")

    def too_large(self) -> UsageError:
        return UsageError(
            f"{self.place}: past the limit of {LONGEST_VALUE:,} characters or {MOST_WORDS:,} words."
        )

    def text(self, word: Word) -> str:
        """As on the right of an assignment."""
        value = "".join(text for text, _ in self._pieces(word))
        if len(value) > LONGEST_VALUE:
            raise self.too_large()
        return value

    def pattern(self, word: Word, is_regex: bool = False) -> str:
        escape = re.escape if is_regex else glob.escape
        return "".join(escape(x) if how == "quoted" else x for x, how in self._pieces(word))

    def fields(self, words: list[Word]) -> list[str]:
        """As the arguments of a command. Patterns of file names are left as they are."""
        found = []
        for word in words:
            for each in _with_braces(word):
                found += _split(self._pieces(each))
                if len(found) > MOST_WORDS or len(found[-1] if found else "") > LONGEST_VALUE:
                    raise self.too_large()
        return found

    def calculate(self, text: str) -> str:
        arithmetic = Arithmetic(text, self.state, self.marks.unset)
        try:
            return f"{arithmetic.result()}{arithmetic.marks}"
        except (ArithmeticError, ValueError, IndexError, RecursionError):
            return GUESS + (arithmetic.marks or self.unknown("arithmetic that fails"))

    def index(self, name: str, word: Word) -> tuple[str, str]:
        """The key of an element, and its marks."""
        key = self.text(word)
        if name not in self.state.associative:
            key = self.calculate(key)
            if plain(key).startswith("-"):
                return str(len(self.state.values(name)) + int(plain(key))), marks_in(key)
        return plain(key), marks_in(key)

    def _pieces(self, word: Word) -> Iterator[Piece]:
        for number, part in enumerate(word):
            how = "quoted" if part.quoted else "split"
            match part:
                case Text(text, False) if not number and re.match("~(/|$)", text):
                    yield (self.state.get("HOME") or "~") + text[1:], "quoted"
                case Text(text, quoted):
                    yield text, "quoted" if quoted else "bare"
                case Substitution(body):
                    yield _cut(self.output_of(body)), how
                case Calculation(expression):
                    yield self.calculate(self.text(expression)), how
                case Parameter():
                    yield from self._parameter(part, how)

    def _parameter(self, part: Parameter, how: str) -> Iterator[Piece]:
        values, star = self._looked_up(part)
        whole, kind = " ".join(values), part.operator[-1:]
        if kind and kind in "-=+?":
            is_there = bool(plain(whole) if part.operator[0] == ":" else values)
            doubt = unknown_marks(whole)
            if kind != "?" and is_there == (kind == "+"):
                for text, written in self._pieces(part.operand):
                    yield marked(text, doubt), "split" if written == "bare" else written
                if kind == "=":
                    self.state.set(part.name, marked(self.text(part.operand), doubt))
                yield doubt, how
                return
            values = [doubt] if kind == "+" else values
        elif part.prefix == "#":
            values = [f"{len(values) if star else len(plain(whole))}{unknown_marks(whole)}"]
        elif part.operator == ":" and star:
            first = [self.state.get("0") or ""] * (part.name in "@*")
            taken, marks = self._slice(part)
            values = [each + marks for each in [*first, *values][taken]]
        elif part.operator or part.operand:
            values = [self._edited(part, each) for each in values]
        if not values and not star:
            values = [self.marks.unset(part.name)]
        between = plain(self.state.variables.get("IFS", {"0": " "}).get("0", ""))[:1]
        if between.strip() and how == "split":
            values = [each for value in values for each in value.split(between)]
        for number, value in enumerate([between.join(values)] if star == "*" else values):
            yield from [(" ", "break")] * bool(number)
            yield value, how

    def _looked_up(self, part: Parameter) -> tuple[list[str], str]:
        """The values, and "@" or "*" if they are a whole list."""
        state, name = self.state, part.name
        star = self.text(part.index) if part.index in ([Text("@", True)], [Text("*", True)]) else ""
        if part.prefix == "!" and star:
            return list(state.variables.get(name, {})), star
        if part.prefix == "!":
            target = state.get(name) or ""
            values, star = self._looked_up(replace(part, prefix="", name=plain(target)))
            return [marked(each, marks_in(target)) for each in values], star
        if name in ("@", "*") or star:
            return state.values(name if star else ARGUMENTS), star or name
        if name == "#":
            return [str(len(state.values(ARGUMENTS)))], ""
        if name.isdecimal() and name != "0":
            return state.values(ARGUMENTS)[int(name) - 1 : int(name)], ""
        if name in ("", "$", "!", "-", "RANDOM", "SECONDS") and name not in state.variables:
            return [GUESS + self.unknown(f"${name}")], ""
        key, marks = self.index(name, part.index) if part.index else ("0", "")
        value = state.variables.get(name, {}).get(key)
        return [marked(value or "", marks)] if value is not None or is_unknown(marks) else [], ""

    def _slice(self, part: Parameter) -> tuple[slice, str]:
        bounds = [self.calculate(self.text(each)) for each in (part.operand, part.second or [])]
        start, length = (int(plain(each)) for each in bounds)
        end = None if part.second is None else length if length < 0 else start + length
        return slice(start, None if start < 0 and (end or 0) >= 0 else end), marks_in(*bounds)

    def _edited(self, part: Parameter, value: str) -> str:
        text, operator = plain(value), part.operator
        if operator == ":":
            taken, marks = self._slice(part)
            return marked(text[taken], marks_in(value, marks))
        pattern, new = self.pattern(part.operand), self.text(part.second or [])
        if operator[:1] in ("^", ","):
            end = len(text) if operator[1:] else 1
            text = (text[:end].upper() if "^" in operator else text[:end].lower()) + text[end:]
        elif operator[:1] in ("#", "%", "/") and len(text) <= LONGEST_TO_MATCH:
            text = _replaced(text, operator, plain(pattern), new)
        else:
            new = self.unknown(f"${{{part.name}{operator}...}}")
        return marked(text, marks_in(value, pattern, new))


def _cut(output: str) -> str:
    """Without the line ends that a substitution drops."""
    kept = output.rstrip("\n" + marks_in(output))
    return kept + marks_in(output[len(kept) :])


def _replaced(text: str, operator: str, pattern: str, new: str) -> str:
    matches = re.compile(fnmatch.translate(pattern)).match
    cuts = range(len(text) + 1)
    if operator in ("#", "##", "/#"):
        ends = [n for n in cuts if matches(text[:n])]
        return new + text[ends[0 if operator == "#" else -1] :] if ends else text
    if operator in ("%", "%%", "/%"):
        starts = [n for n in cuts if matches(text[n:])]
        return text[: starts[-1 if operator == "%" else 0]] + new if starts else text
    done, at = "", 0
    while at < len(text):
        end = next((n for n in cuts[:at:-1] if matches(text[at:n])), None)
        if end and operator == "/":
            return done + new + text[end:]
        done, at = done + (new if end else text[at]), end or at + 1
    return done


def _with_braces(word: Word) -> Iterator[Word]:
    for number, part in enumerate(word):
        if isinstance(part, Text) and not part.quoted and (found := _BRACES.search(part.text)):
            if found[3] is None:
                first, last = int(found[1]), int(found[2])
                step = 1 if first <= last else -1
            for each in range(first, last + step, step) if found[1] else found[3].split(","):
                text = f"{part.text[: found.start()]}{each}{part.text[found.end() :]}"
                yield from _with_braces([*word[:number], Text(text), *word[number + 1 :]])
            return
    yield word


def _split(pieces: Iterator[Piece]) -> list[str]:
    fields, is_kept = [""], [False]
    for text, how in pieces:
        first, *others = {"split": re.split(r"[ \t\n]+", text), "break": ["", ""]}.get(how, [text])
        fields[-1] += first
        is_kept[-1] |= how == "quoted"
        fields += others
        is_kept += [False] * len(others)
    both = zip(fields, is_kept, strict=True)
    return [each for each, kept in both if kept or plain(each) or is_unknown(each)]

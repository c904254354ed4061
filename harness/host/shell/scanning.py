"""From a script's text to its words: quotes, escapes and expansions."""

import codecs
import re
from abc import ABC, abstractmethod
from typing import Self

from rlparity.host.errors import UsageError
from rlparity.host.shell.syntax import Calculation, Command, Parameter, Substitution, Text, Word

NAME = r"[A-Za-z_]\w*"
ENDS_A_WORD = " \t\n;&|<>()"
_OPERATOR = r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|:|@"


class Scanner(ABC):
    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        self.text, self.file, self.at = text, file, 0
        self._counted = 0, first_line

    @abstractmethod
    def commands_until(self, *closers: str) -> Command: ...

    @property
    def line(self) -> int:
        start, line = self._counted
        line += self.text.count("\n", start, self.at) - self.text.count("\n", self.at, start)
        self._counted = self.at, line
        return line

    def inner(self, text: str) -> Self:
        return type(self)(text, self.file, self.line)

    def mistake(self, expected: str) -> UsageError:
        found = self.text[self.at :].partition("\n")[0][:30]
        where = repr(found) if found else "the end of the line"
        return UsageError(f"{self.file}:{self.line}: not valid bash: {expected} at {where}.")

    def peek(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self.text, self.at)

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := self.peek(pattern):
            self.at = found.end()
        return found

    def expect(self, token: str) -> None:
        if not self.take(re.escape(token)):
            raise self.mistake(f"expected {token!r}")

    def word(self, stops: str = ENDS_A_WORD, quoted: bool = False) -> Word:
        """Up to the first of `stops` that is outside quotes."""
        parts: Word = []
        plain = "[^" + re.escape(stops + "\\'\"$`") + "]+"
        while self.at < len(self.text) and self.text[self.at] not in stops:
            if found := self.take(plain):
                parts.append(Text(found[0], quoted))
            elif found := self.take(r"(?s)\\(.?)"):
                keeps_it = quoted and found[1] not in '$`"\\' + stops
                parts += [Text(found[0 if keeps_it else 1], True)] * (found[1] != "\n")
            elif not quoted and (found := self.take(r"'([^']*)'")):
                parts.append(Text(found[1], True))
            elif not quoted and (found := self.take(r"(?s)\$'((?:\\.|[^'\\])*)'")):
                parts.append(Text(unescaped(found[1]), True))
            elif stops and self.take(r'"' if quoted else r'\$?"'):
                parts += self.word('"', quoted=True) or [Text("", True)]
                self.expect('"')
            elif self.peek("'") and not quoted:
                raise self.mistake("a quote is not closed")
            else:
                parts.append(self._expansion(quoted))
        return parts

    def expression(self, closer: str) -> Word:
        """Arithmetic, up to `closer` outside parentheses."""
        parts: Word = []
        depth = 0
        while True:
            parts += self.word("()" + closer, quoted=True)
            if not depth and self.take(re.escape(closer)):
                return parts
            if not (found := self.take("[();]")) or depth < 0:
                raise self.mistake(f"expected {closer!r}")
            depth += {"(": 1, ")": -1, ";": 0}[found[0]]
            parts.append(Text(found[0]))

    def _expansion(self, quoted: bool) -> Text | Parameter | Substitution | Calculation:
        if self.take(r"\$\(\("):
            return Calculation(self.expression("))"), quoted)
        if self.take(r"\$\["):
            return Calculation(self.expression("]"), quoted)
        if self.take(r"\$\("):
            return self.substitution(quoted)
        if found := self.take(r"(?s)`((?:\\.|[^`\\])*)`"):
            text = re.sub(r"\\([`$\\])", r"\1", found[1])
            return Substitution(self.inner(text).commands_until(), quoted)
        if self.take(r"\$\{"):
            return self._braced(quoted)
        if found := self.take(rf"\$({NAME}|[0-9@*#?$!-])"):
            return Parameter(found[1], quoted)
        self.at += 1
        return Text(self.text[self.at - 1], quoted)

    def substitution(self, quoted: bool) -> Substitution:
        body = self.commands_until(")")
        self.expect(")")
        return Substitution(body, quoted)

    def _braced(self, quoted: bool) -> Parameter:
        # bash too only objects to a bad name if it comes to expand it.
        head = self.take(rf"([#!](?=[\w@*]))?({NAME}|[0-9]+|[@*#?$!-])?")
        assert head is not None
        index = self.expression("]") if self.take(r"\[") else None
        operator = found[0] if (found := self.take(_OPERATOR)) else ""
        divider = "/" if operator.startswith("/") else ":" * (operator == ":")
        # In double quotes, a default is quoted and a pattern is not.
        operand = self.word("}" + divider, quoted and operator[-1:] in "-=+?")
        second = self.word("}") if divider and self.take(divider) else None
        self.expect("}")
        name = head[2] or ""
        return Parameter(name, quoted, head[1] or "", index, operator, operand, second)


def unescaped(text: str) -> str:
    known = r"\\([abfnrtv\\'\"]|x[0-9a-fA-F]{2}|[0-7]{1,3})"
    return re.sub(known, lambda found: codecs.decode(found[0], "unicode_escape"), text)

"""bash's integer arithmetic."""

import operator
import re
from collections.abc import Callable

from rlparity.host.shell.marks import marks_in, plain
from rlparity.host.shell.variables import ShellState

_TOKEN = r"\w+(?:#\w+)?|\+\+|--|\*\*|<<=?|>>=?|&&|\|\||[-+*/%<>=!&|^]=?|\S"
_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda a, b: a << b % 64, ">>": lambda a, b: a >> b % 64},
    {"+": operator.add, "-": operator.sub},
    {
        "*": operator.mul,
        "/": lambda a, b: _quotient(a, b),
        "%": lambda a, b: a - b * _quotient(a, b),
    },
    {"**": lambda a, b: pow(a, b, 2**64)},
]
_BINARY = {sign: function for level in _LEVELS for sign, function in level.items()}
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "!": operator.not_,
    "~": operator.invert,
}
_ASSIGNING = ("=", *(f"{sign}=" for sign in ("<<", ">>", *"+-*/%&|^")))


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


class Arithmetic:
    """One expression. `marks` gathers those of all that it reads."""

    def __init__(self, text: str, state: ShellState, unset: Callable[[str], str]) -> None:
        self.tokens: list[str] = re.findall(_TOKEN, plain(text))
        self.marks, self.state, self.unset = marks_in(text), state, unset

    def result(self) -> int:
        """Raises ArithmeticError, ValueError or IndexError where bash would object."""
        value = self._assignment() if self.tokens else 0
        while self._take(","):
            value = self._assignment()
        if self.tokens:
            raise ValueError(self.tokens[0])
        return value

    def _take(self, *signs: str) -> str | None:
        return self.tokens.pop(0) if self.tokens and self.tokens[0] in signs else None

    def _require(self, sign: str) -> None:
        if not self._take(sign):
            raise ValueError(sign)

    def _assignment(self) -> int:
        if self.tokens[1:] and self.tokens[0].isidentifier() and self.tokens[1] in _ASSIGNING:
            name, sign = self.tokens.pop(0), self.tokens.pop(0)[:-1]
            value = self._assignment()
            return self._store(name, _BINARY[sign](self._read(name), value) if sign else value)
        condition = self._binary(0)
        if not self._take("?"):
            return condition
        then = self._assignment()
        self._require(":")
        return [self._assignment(), then][bool(condition)]

    def _binary(self, level: int) -> int:
        if level == len(_LEVELS):
            return self._operand()
        value = self._binary(level + 1)
        while sign := self._take(*_LEVELS[level]):
            other = self._binary(level + (sign != "**"))
            value = (_BINARY[sign](value, other) + 2**63) % 2**64 - 2**63
        return value

    def _operand(self) -> int:
        token = self.tokens.pop(0)
        if token in _UNARY:
            return int(_UNARY[token](self._operand()))
        if token in ("++", "--"):
            name = self.tokens.pop(0)
            return self._store(name, _BINARY[token[0]](self._read(name), 1))
        if token == "(":
            value = self._assignment()
            self._require(")")
            return value
        if not token.isidentifier():
            base, _, digits = token.rpartition("#")
            return int(digits, int(base) if base else 8 if re.match(r"0\d", digits) else 0)
        index = "0"
        if self._take("["):
            index = str(self._assignment())
            self._require("]")
        value = self._read(token, index)
        if sign := self._take("++", "--"):
            self._store(token, _BINARY[sign[0]](value, 1))
        return value

    def _read(self, name: str, index: str = "0") -> int:
        text = self.state.variables.get(name, {}).get(index)
        inner = Arithmetic(self.unset(name) if text is None else text, self.state, self.unset)
        try:
            return inner.result()
        finally:
            self.marks = marks_in(self.marks, inner.marks)

    def _store(self, name: str, value: int) -> int:
        self.state.set(name, f"{value}{self.marks}")
        return value

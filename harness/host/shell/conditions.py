"""`test`, `[` and `[[`."""

import fnmatch
import operator
import os
import re

from rlparity.host.shell.expansion import Expander
from rlparity.host.shell.marks import Status, is_unknown, marks_in, plain
from rlparity.host.shell.syntax import Text, Word
from rlparity.host.shell.variables import listed

_OF_NUMBERS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_BINARY = ("=", "==", "!=", "=~", "<", ">", "-nt", "-ot", "-ef", *_OF_NUMBERS)
_CLASSES = {"digit": "0-9", "alpha": "A-Za-z", "alnum": "A-Za-z0-9", "space": r"\s"}


class Condition:
    def __init__(self, shell: Expander, words: list[Word]) -> None:
        """Each word of `[` comes expanded and quoted, so none is a pattern."""
        self.shell, self.words = shell, list(words)

    def status(self) -> Status:
        try:
            found = self._joined(either=True) if self.words else Status(False)
        except (LookupError, re.error):
            return Status(False, self.shell.unknown("a test that cannot be read"))
        return Status(False, found.marks) if self.words else found

    def _sign(self, offset: int = 0) -> str:
        word = self.words[offset] if offset < len(self.words) else []
        return word[0].text if len(word) == 1 and isinstance(word[0], Text) else ""

    def _joined(self, either: bool) -> Status:
        def side() -> Status:
            return self._joined(either=False) if either else self._single()

        found = side()
        while self._sign() in (("||", "-o") if either else ("&&", "-a")):
            del self.words[0]
            both = found, side()
            deciding = [each for each in both if each.ok == either and not is_unknown(each.marks)]
            ok = (any if either else all)(each.ok for each in both)
            found = deciding[0] if deciding else Status(ok, marks_in(*(e.marks for e in both)))
        return found

    def _single(self) -> Status:
        if self._sign(1) in _BINARY and self.words[2:]:
            sign, (left, _, right), self.words = self._sign(1), self.words[:3], self.words[3:]
            return self._compared(self.shell.text(left), sign, right)
        sign, word = self._sign(), self.words.pop(0)
        if sign == "!" and self.words:
            return self._single().negated()
        if sign == "(":
            inner = self._joined(either=True)
            del self.words[0]
            return inner
        if not (re.fullmatch("-[a-zA-Z]", sign) and self.words):
            sign, self.words = "-n", [word, *self.words]
        value = self.shell.text(self.words.pop(0))
        if sign in ("-n", "-z"):
            return Status(bool(plain(value)) == (sign == "-n"), marks_in(value))
        if sign == "-v":
            return Status(plain(value) in self.shell.state.variables, marks_in(value))
        # The run may start on another machine, and after the script has made its files.
        here = os.path.join(plain(self.shell.state.get("PWD") or ""), plain(value))
        marks = self.shell.unknown(f"the test `{sign} {plain(value)}`")
        return Status(os.path.exists(here), marks)

    def _compared(self, left: str, sign: str, right: Word) -> Status:
        shell = self.shell
        if sign in _OF_NUMBERS:
            both = [shell.calculate(each) for each in (left, shell.text(right))]
            ok = _OF_NUMBERS[sign](*(int(plain(each)) for each in both))
            return Status(ok, marks_in(*both))
        if sign.startswith("-"):
            return Status(False, shell.unknown("a comparison of files"))
        other = shell.text(right) if sign in "<>" else shell.pattern(right, is_regex=sign == "=~")
        marks, left, other = marks_in(left, other), plain(left), plain(other)
        if sign == "=~":
            found = re.search(re.sub(r"\[:(\w+):\]", lambda m: _CLASSES[m[1]], other), left)
            groups = [found[0], *found.groups("")] if found else []
            shell.state.variables["BASH_REMATCH"] = listed([each + marks for each in groups])
            return Status(found is not None, marks)
        if sign in "<>":
            return Status(left < other if sign == "<" else left > other, marks)
        return Status(fnmatch.fnmatchcase(left, other) != (sign == "!="), marks)

"""What cannot be known without running a program.

A value is its likeliest text, with a private-use character in each word that is only a guess.
Marks thus travel through any concatenation and splitting, and each says where it came from.
"""

import re
from dataclasses import dataclass, field

_UNSET, _UNKNOWN = 0xF0000, 0x100000
_ANY, _OF_THE_UNKNOWN = re.compile("[\U000f0000-\U0010fffd]"), re.compile("[\U00100000-\U0010fffd]")
MOST_MARKS = 0xFFFD


def plain(value: str) -> str:
    return _ANY.sub("", value)


def marks_in(*values: str) -> str:
    return "".join(dict.fromkeys(_ANY.findall("".join(values))))


def is_unknown(value: str) -> bool:
    """A variable that is not set is known to be empty, though it is marked."""
    return _OF_THE_UNKNOWN.search(value) is not None


def unknown_marks(value: str) -> str:
    return "".join(filter(is_unknown, marks_in(value)))


def marked(value: str, marks: str) -> str:
    return re.sub(r"\S+", lambda word: word[0] + marks, value) if value.strip() else value + marks


@dataclass
class Marks:
    _of_reason: dict[str, str] = field(default_factory=dict)
    _first_held_by: dict[str, str] = field(default_factory=dict)

    def unset(self, name: str) -> str:
        return self._mark(_UNSET, f"${name}, which is not set")

    def unknown(self, reason: str) -> str:
        return self._mark(_UNKNOWN, reason)

    def _mark(self, first: int, reason: str) -> str:
        number = min(len(self._of_reason), MOST_MARKS)
        return self._of_reason.setdefault(reason, chr(first + number))

    def reason(self, value: str) -> str | None:
        found = unknown_marks(value) or marks_in(value)
        why = next((why for why, mark in self._of_reason.items() if found[:1] == mark), None)
        name = self._first_held_by.get(found[:1])
        return f"${name}, which comes from {why}" if name else why

    def note_holder(self, name: str, value: str) -> None:
        """So that a message can say which variable to set."""
        self._first_held_by = dict.fromkeys(unknown_marks(value), name) | self._first_held_by


@dataclass(frozen=True)
class Status:
    """Whether a command succeeds, and the marks of what that hangs on."""

    ok: bool = True
    marks: str = ""

    def negated(self) -> "Status":
        return Status(not self.ok, self.marks)

"""The state of a shell, and what is left of it after branches of which any may be taken."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from rlparity.host.shell.marks import marked, marks_in, plain
from rlparity.host.shell.syntax import Command

Elements: TypeAlias = dict[str, str]
"""By index. A plain variable has only "0". It is replaced, and never changed in place."""
ARGUMENTS, OUTPUT = "@", "/dev/stdout"
"""They are kept among the variables, under names that no script can assign."""


def listed(values: Sequence[str]) -> Elements:
    return {str(index): value for index, value in enumerate(values)}


@dataclass
class ShellState:
    variables: dict[str, Elements] = field(default_factory=dict)
    exported: frozenset[str] = frozenset()
    associative: frozenset[str] = frozenset()
    functions: dict[str, tuple[Command, str]] = field(default_factory=dict)
    """With the file that defines each."""
    exports_all: bool = False

    def copy(self) -> "ShellState":
        return replace(self, variables=dict(self.variables), functions=dict(self.functions))

    def get(self, name: str) -> str | None:
        return self.variables.get(name, {}).get("0")

    def set(self, name: str, value: str, index: str = "0") -> None:
        self.variables[name] = self.variables.get(name, {}) | {index: value}
        if self.exports_all:
            self.exported |= {name}

    def values(self, name: str) -> list[str]:
        return list(self.variables.get(name, {}).values())

    def print(self, text: str) -> None:
        self.variables[OUTPUT] = {"0": (self.get(OUTPUT) or "") + text}

    def environment(self) -> dict[str, str]:
        found = {name: self.get(name) for name in sorted(self.exported)}
        return {name: value for name, value in found.items() if value is not None}

    def or_else(self, other: "ShellState", marks: str) -> "ShellState":
        """This state, with a mark on whatever is otherwise in the other."""
        variables = {}
        for name in self.variables | other.variables:
            ours, theirs = self.variables.get(name, {}), other.variables.get(name, {})
            variables[name] = ours if ours == theirs else _either(ours, theirs, marks)
        return replace(
            self,
            variables=variables,
            exported=self.exported | other.exported,
            functions=other.functions | self.functions,
        )


def _either(ours: Elements, theirs: Elements, marks: str) -> Elements:
    keys = list(ours | theirs)
    if keys == ["0"]:
        return {"0": _either_text(ours.get("0", ""), theirs.get("0", ""), marks)}
    if all(key.isdecimal() for key in keys):
        return listed(_either_words(list(ours.values()), list(theirs.values()), marks))
    return {key: _either_text(ours.get(key, ""), theirs.get(key, ""), marks) for key in keys}


def _either_text(ours: str, theirs: str, marks: str) -> str:
    """Text that holds arguments keeps those of both, so that each is judged by its own key."""
    if plain(ours) == plain(theirs):
        return ours + marks_in(theirs)
    if re.search(r"(^|\s)(--\w|[+\w.]+=)", f"{ours} {theirs}"):
        return " ".join(_either_words(ours.split(), theirs.split(), marks))
    return marked(ours if plain(ours).strip() else theirs, marks)


def _either_words(ours: list[str], theirs: list[str], marks: str) -> list[str]:
    """Ours come last, where they override."""
    same = next(
        (n for n, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b),
        min(len(ours), len(theirs)),
    )
    only_theirs = [each for each in theirs[same:] if each not in ours or each.startswith("-")]
    rest = [each if each in theirs[same:] else each + marks for each in ours[same:]]
    return [*ours[:same], *(each + marks for each in only_theirs), *rest]

"""The parts of a bash script."""

from dataclasses import dataclass, field
from typing import TypeAlias


@dataclass(frozen=True)
class Text:
    text: str
    quoted: bool = False


@dataclass(frozen=True)
class Parameter:
    """${PREFIX NAME [INDEX] OPERATOR OPERAND}"""

    name: str
    quoted: bool
    prefix: str = ""
    index: "Word | None" = None
    operator: str = ""
    operand: "Word" = field(default_factory=list)
    second: "Word | None" = None
    """The replacement after a pattern, or the length after an offset."""


@dataclass(frozen=True)
class Substitution:
    body: "Command"
    quoted: bool


@dataclass(frozen=True)
class Calculation:
    """$((...)) in a word, or ((...)) as a command."""

    expression: "Word"
    quoted: bool = True


Word: TypeAlias = list[Text | Parameter | Substitution | Calculation]


@dataclass(frozen=True)
class Assignment:
    name: str
    index: Word | None
    appends: bool
    value: Word = field(default_factory=list)
    elements: list[Word] | None = None


@dataclass
class Simple:
    line: int
    assignments: list[Assignment] = field(default_factory=list)
    words: list[Word | Assignment] = field(default_factory=list)
    """Assignments follow `export` and its like."""


@dataclass
class Redirected:
    body: "Command"
    given: Word | None = None
    """A here-document or a here-string."""
    reads_a_file: bool = False
    written: list[Word] = field(default_factory=list)
    """Where its standard output goes."""


@dataclass(frozen=True)
class Block:
    commands: list["Command"]
    is_subshell: bool = False


@dataclass(frozen=True)
class Pipeline:
    commands: list["Command"]


@dataclass(frozen=True)
class Negated:
    body: "Command"


@dataclass(frozen=True)
class Branch:
    """`if`, and also `&&` and `||`, whose missing side keeps the condition's status."""

    condition: "Command"
    then: "Command | None"
    otherwise: "Command | None"


@dataclass(frozen=True)
class CaseOf:
    subject: Word
    arms: list[tuple[list[Word], "Command"]]


@dataclass(frozen=True)
class ForEach:
    name: str
    words: list[Word]
    body: "Command"


@dataclass(frozen=True)
class Loop:
    condition: "Command"
    body: "Command"
    advance: Calculation | None = None


@dataclass(frozen=True)
class FunctionDefinition:
    name: str
    body: "Command"


@dataclass(frozen=True)
class Conditional:
    """[[ ... ]]"""

    words: list[Word]


Command: TypeAlias = (
    Simple
    | Redirected
    | Block
    | Pipeline
    | Negated
    | Branch
    | CaseOf
    | ForEach
    | Loop
    | FunctionDefinition
    | Conditional
    | Calculation
)

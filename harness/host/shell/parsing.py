"""From a script's words to its commands.

tree-sitter-bash and bashlex refuse or misread common launch scripts: `${A:-["x"]}`, a continued
last line, arrays.
"""

import re
from collections.abc import Callable

from rlparity.host.errors import UsageError
from rlparity.host.shell import syntax
from rlparity.host.shell.scanning import ENDS_A_WORD, NAME, Scanner
from rlparity.host.shell.syntax import Block, Branch, Calculation, Command, Negated, Text, Word

DECLARING = ("export", "local", "declare", "typeset", "readonly")
_WHOLE = r"(?=[\s;&|<>()]|\Z)"
_CLOSERS = rf"(?:(?:then|elif|else|fi|do|done|esac|\}}){_WHOLE}|\)|;;)"
_REDIRECTION = r"([0-9]*)(<<<|<<-?|&>>?|>>|[<>]&|>\||<>|[<>](?!\())"


def parse_script(text: str, file: str, first_line: int = 1) -> Command:
    try:
        return Parser(text, file, first_line).commands_until()
    except RecursionError:
        raise UsageError(f"{file}: nested too deeply.") from None


class Parser(Scanner):
    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        super().__init__(text, file, first_line)
        self._documents: list[tuple[syntax.Redirected, Word, bool]] = []
        """Here-documents whose text begins on the next line."""

    def commands_until(self, *closers: str) -> Command:
        commands: list[Command] = []
        while self._skip_lines() < len(self.text) and not self.peek(_CLOSERS):
            commands.append(self._chain())
            self._skip_blanks()
            if self.take("&"):
                commands[-1] = Block([commands[-1]], is_subshell=True)
            elif not (self.take(";(?!;)") or self.peek(rf"\n|\Z|{_CLOSERS}")):
                raise self.mistake("expected the end of a command")
        closer = self.peek(_CLOSERS)
        if (closer and closer[0] not in closers) or (closers and not closer):
            raise self.mistake(f"expected {closers[-1]!r}" if closers else "expected a command")
        return Block(commands)

    def _skip_blanks(self) -> None:
        self.take(r"(?:[ \t]|\\\n|\\\Z)*(?:#.*)?")

    def _skip_lines(self) -> int:
        self._skip_blanks()
        while self.take("\n"):
            while self._documents:
                self._read_document(*self._documents.pop(0))
            self._skip_blanks()
        return self.at

    def _read_document(self, command: syntax.Redirected, end: Word, strips: bool) -> None:
        parts = [each for each in end if isinstance(each, Text)]
        last, tabs = re.escape("".join(each.text for each in parts)), r"\t*" * strips
        found = self.take(rf"(?ms)(.*?)(?:^{tabs}{last}$\n?|\Z)")
        text = re.sub(f"(?m)^{tabs}", "", found[1] if found else "")
        is_literal = any(each.quoted for each in parts)
        command.given = [Text(text, True)] if is_literal else self.inner(text).word("", True)

    def _keyword(self, word: str) -> bool:
        self._skip_blanks()
        return self.take(re.escape(word) + _WHOLE) is not None

    def _closed(self, closer: str) -> Command:
        body = self.commands_until(closer)
        self.expect(closer)
        return body

    def _chain(self) -> Command:
        command = self._pipeline()
        while found := self.take(r"&&|\|\|"):
            self._skip_lines()
            other = self._pipeline()
            command = Branch(command, *((other, None) if found[0] == "&&" else (None, other)))
        return command

    def _pipeline(self) -> Command:
        if self._keyword("!"):
            return Negated(self._pipeline())
        self._keyword("time")
        commands = [self._command()]
        while self.take(r"\|(?!\|)&?"):
            self._skip_lines()
            commands.append(self._command())
        return syntax.Pipeline(commands) if commands[1:] else commands[0]

    def _command(self) -> Command:
        self._skip_blanks()
        defining = r"function\s+([\w:.-]+)(?:\s*\(\s*\))?|([\w:.-]+)[ \t]*\([ \t]*\)"
        if found := self.take(defining):
            self._skip_lines()
            return syntax.FunctionDefinition(found[1] or found[2], self._command())
        if (body := self._compound()) is None:
            return self._simple()
        command = syntax.Redirected(body)
        while self._redirection(command):
            pass
        return command

    def _compound(self) -> Command | None:
        if self.take(r"\(\("):
            return Calculation(self.expression("))"))
        if self.take(r"\("):
            return Block([self._closed(")")], is_subshell=True)
        by_keyword: dict[str, Callable[[], Command]] = {
            "{": lambda: self._closed("}"),
            "if": self._if,
            "case": self._case,
            "for": self._for,
            "while": lambda: syntax.Loop(self._closed("do"), self._closed("done")),
            "until": lambda: syntax.Loop(Negated(self._closed("do")), self._closed("done")),
            "[[": self._conditional,
        }
        return next((read() for word, read in by_keyword.items() if self._keyword(word)), None)

    def _if(self) -> Command:
        condition, then = self._closed("then"), self.commands_until("elif", "else", "fi")
        if self._keyword("elif"):
            return Branch(condition, then, self._if())
        self._keyword("else")
        return Branch(condition, then, self._closed("fi"))

    def _case(self) -> Command:
        subject, arms = self._required_word(), []
        self._skip_lines()
        self.expect("in")
        while self._skip_lines() and not self._keyword("esac"):
            self.take(r"\(")
            patterns = [self._required_word()]
            while self.take(r"[ \t]*\|"):
                patterns.append(self._required_word())
            self._skip_blanks()
            self.expect(")")
            arms.append((patterns, self.commands_until(";;", "esac")))
            self.take(";;")
        return syntax.CaseOf(subject, arms)

    def _for(self) -> Command:
        self._skip_blanks()
        if self.take(r"\(\("):
            start, condition, advance = (Calculation(self.expression(c)) for c in (";", ";", "))"))
            return Block([start, syntax.Loop(condition, self._body(), advance)])
        if not (name := self.take(NAME)):
            raise self.mistake("expected a name")
        words: list[Word] = [[syntax.Parameter("@", True)]]
        if self._keyword("in"):
            words = list(iter(self._next_word, []))
        return syntax.ForEach(name[0], words, self._body())

    def _body(self) -> Command:
        self.take(r"[ \t]*;")
        self._skip_lines()
        self.expect("do")
        return self._closed("done")

    def _conditional(self) -> Command:
        words: list[Word] = []
        while self._skip_lines() and not self._keyword("]]"):
            if words[-1:] == [[Text("=~")]]:
                words.append(self.word(" \t\n"))
            elif found := self.take(r"&&|\|\||[()<>]"):
                words.append([Text(found[0])])
            else:
                words.append(self._required_word())
        return syntax.Conditional(words)

    def _next_word(self) -> Word:
        self._skip_blanks()
        return [self.substitution(True)] if self.take(r"[<>]\(") else self.word()

    def _required_word(self) -> Word:
        if not (word := self._next_word()):
            raise self.mistake("expected a word")
        return word

    def _simple(self) -> Command:
        simple, start = syntax.Simple(self.line), self.at
        command = syntax.Redirected(simple)
        while True:
            declares = any(simple.words[:1] == [[Text(each)]] for each in DECLARING)
            if self._redirection(command):
                continue
            if (declares or not simple.words) and (assignment := self._assignment()):
                (simple.words if declares else simple.assignments).append(assignment)
            elif word := self._next_word():
                simple.words.append(word)
            elif self.at == start:
                raise self.mistake("expected a command")
            else:
                return command

    def _assignment(self) -> syntax.Assignment | None:
        if not (found := self.take(rf"({NAME})(?:\[([^=\n]*)\])?(\+?)=")):
            return None
        index = self.inner(found[2]).word("\n") if found[2] else None
        if not self.take(r"\("):
            return syntax.Assignment(found[1], index, bool(found[3]), self.word(ENDS_A_WORD))
        elements = []
        while self._skip_lines() and not self.take(r"\)"):
            elements.append(self._required_word())
        return syntax.Assignment(found[1], index, bool(found[3]), elements=elements)

    def _redirection(self, command: syntax.Redirected) -> bool:
        self._skip_blanks()
        if not (found := self.take(_REDIRECTION)):
            return False
        operator, word = found[2], self._required_word()
        if operator == "<<<":
            command.given = [*word, Text("\n", True)]
        elif operator.startswith("<<"):
            self._documents.append((command, word, operator.endswith("-")))
        elif operator.startswith("<"):
            command.reads_a_file = True
        elif found[1] in ("", "1"):
            command.written.append(word)
        return True

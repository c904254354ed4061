"""Which lines to blame, where edits of several restore parity."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from rlparity.worker.locating.editing import definitions
from rlparity.worker.locating.lines import Frames
from rlparity.worker.locating.source import Edit, Statement, names_read
from rlparity.worker.locating.trace import Place


def source_of_the_divisor(statement: Statement, ran: list[Statement]) -> Statement | None:
    """A count that is made only to divide by is wrong where it is made."""
    parts = [statement.node, *ast.walk(statement.expression)]
    divisions = [each for each in parts if isinstance(getattr(each, "op", None), ast.Div)]
    divisors = [
        each.right if isinstance(each, ast.BinOp) else statement.expression for each in divisions
    ]
    names = list(names_read(divisors[0])) if len(divisors) == 1 else []
    sources = [each for name in names for each in definitions(name, statement, ran)]
    is_made_for_it = len(names) == len(sources) == 1 and statement.reads[names[0]] == 1
    return sources[0] if is_made_for_it else None


@dataclass(frozen=True)
class Blame:
    frames: Frames
    ran: list[Statement]
    cures: list[Edit]

    def likeliest(self) -> list[Edit]:
        """A fault can be made up for elsewhere: in a helper, by a minus, by avoiding a variable."""
        frames, cures = self.frames, self.cures
        preferences: list[Callable[[Edit], object]] = [
            lambda edit: not frames.is_shared(edit.statement.code),
            lambda edit: edit.variables(frames.trace)[1],
            lambda edit: not edit.turns_a_sign,
            lambda edit: not self._avoided(edit),
            lambda edit: frames.is_declared(edit.statement.code),
            self._feeds_the_others,
        ]
        for is_likelier in preferences:
            cures = list(filter(is_likelier, cures)) or cures
        return cures

    def _feeds_the_others(self, edit: Edit) -> bool:
        """Several uses of a variable can each make up for its definition; so can dropping one."""
        rivals = [each for each in self.cures if each is not edit]
        made = set(edit.statement.assigns)
        uses = (
            each.function is edit.statement.function and made & set(names_read(each.expression))
            for each in (rival.statement for rival in rivals)
        )
        make_up_for_it = len(rivals) > 1 or all(each.takes_away for each in rivals)
        return make_up_for_it and not edit.takes_away and all(uses)

    def places(self, edit: Edit) -> list[Place]:
        return [each.start for each in self._avoided(edit)] or [edit.place]

    def _avoided(self, edit: Edit) -> list[Statement]:
        """The faulty definitions of the variables that the edit only goes round."""
        unused, revived = edit.variables(self.frames.trace)
        made = [s for name in sorted(unused) for s in definitions(name, edit.statement, self.ran)]
        rivals = [edit, *(each for each in self.cures if each.statement in made)]
        # If the definition need only be made a copy of something else, it may be meant as it is.
        return [] if revived or any(each.takes_away for each in rivals) else made

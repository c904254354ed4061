"""Every mutant of the functions that the targets execute."""

import ast
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations

import parso
from cosmic_ray.ast import ast_nodes
from cosmic_ray.mutating import mutate_code
from cosmic_ray.operators.provider import OperatorProvider
from quality.mutants import tensor_operators
from quality.mutants.syntax import outer_functions, statement_at, statements

# Cosmic Ray turns each binary operator into eleven others. Shifts and remainders of tensors only
# crash, or are too plain to miss, and would outnumber the rest.
ARITHMETIC = [f"{a}_{b}" for a, b in permutations(["Add", "Sub", "Mul", "Div"], 2)]
BINARY = [*ARITHMETIC, "Pow_Mul", "FloorDiv_Div", "BitAnd_BitOr", "BitOr_BitAnd"]
NEGATED = ["Eq_NotEq", "NotEq_Eq", "Is_IsNot", "IsNot_Is"]
ORDERED = ["Lt_LtE", "LtE_Lt", "Gt_GtE", "GtE_Gt", "Lt_Gt", "Gt_Lt", "LtE_GtE", "GtE_LtE"]
COSMIC_RAY = {
    name: OperatorProvider()[name]()
    for name in [
        *(f"ReplaceBinaryOperator_{pair}" for pair in BINARY),
        *(f"ReplaceComparisonOperator_{pair}" for pair in NEGATED + ORDERED),
        *(f"ReplaceUnaryOperator_Delete_{name}" for name in ("USub", "Invert", "Not")),
        "AddNot",
        "NumberReplacer",
        "ReplaceTrueWithFalse",
        "ReplaceFalseWithTrue",
        "ReplaceAndWithOr",
        "ReplaceOrWithAnd",
        "ReplaceBreakWithContinue",
        "ReplaceContinueWithBreak",
        "ZeroIterationForLoop",
    ]
}


@dataclass(frozen=True)
class Mutant:
    id: str
    """The same for as long as the pin stays."""
    upstream: str
    path: str
    function: str
    statement: int
    executed: bool
    source: Callable[[], str] = field(repr=False)
    """Of the whole module."""


def mutants_of(upstream, module):
    lines, seen = module.source.split("\n"), Counter()
    for name, function in outer_functions(ast.parse(module.source)):
        if not any(node.lineno in module.executed for node in statements(function)):
            continue
        for operator, position, source in _general(lines, function) + _tensor(lines, function):
            if (statement := statement_at(function, position)) is not None:
                place = f"{module.path}:{position[0]}:{operator}"
                seen[place] += 1
                identity, executed = f"{place}:{seen[place]}", statement in module.executed
                yield Mutant(identity, upstream, module.path, name, statement, executed, source)


def _general(lines, function):
    # One line in front lets a method parse with its own indentation.
    head = "class _:" if function.col_offset else ""
    text = "\n".join([head, *lines[function.lineno - 1 : function.end_lineno], ""])

    def source(operator, occurrence):
        mutated = mutate_code(text, operator, occurrence).split("\n")[1:-1]
        return "\n".join([*lines[: function.lineno - 1], *mutated, *lines[function.end_lineno :]])

    nodes, found = list(ast_nodes(parso.parse(text))), []
    for name, operator in COSMIC_RAY.items():
        starts = [start for node in nodes for start, _ in operator.mutation_positions(node)]
        for occurrence, (line, column) in enumerate(starts):
            position = function.lineno + line - 2, column
            found.append((name, position, partial(source, operator, occurrence)))
    return found


def _tensor(lines, function):
    def source(old, new):
        before = lines[old.lineno - 1].encode()[: old.col_offset].decode()
        after = lines[old.end_lineno - 1].encode()[old.end_col_offset :].decode()
        mutated = f"{before}({ast.unparse(new)}){after}"
        return "\n".join([*lines[: old.lineno - 1], mutated, *lines[old.end_lineno :]])

    return [
        (operator.__name__, (old.lineno, old.col_offset), partial(source, old, new))
        for node in ast.walk(function)
        for operator in tensor_operators.OPERATORS
        for old, new in operator(node)
    ]

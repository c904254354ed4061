"""An edited expression on the traced variables: a hundred times cheaper than a call."""

import ast
from collections.abc import Mapping

import torch
from torch import Tensor

from rlparity.worker.locating.scope import names_at
from rlparity.worker.locating.source import Statement
from rlparity.worker.locating.trace import Trace

_FAILED = object()


class Preview:
    def __init__(self, statement: Statement, trace: Trace, must_move: bool) -> None:
        module, names = names_at(statement, trace)
        self.names, self.text = module | names, statement.text
        self.is_branch, self.is_a_loop = (isinstance(statement.node, k) for k in (ast.If, ast.For))
        # A statement that is there for its effect is not run twice.
        is_effect = isinstance(statement.node, ast.Expr)
        self.original = _FAILED if is_effect else self._value(statement.text)
        # A line that runs again may agree the first time only.
        self.must_move = must_move and not trace.repeated.intersection(statement.places)
        # So may a call on a container that has been filled since.
        used = (each.id for each in ast.walk(statement.expression) if isinstance(each, ast.Name))
        self.must_move &= not any(isinstance(names.get(each), Mapping | list) for each in used)

    def is_worth_a_run(self, text: str) -> bool:
        if self.original is _FAILED:
            return True
        value = self._value(text)
        if value is _FAILED and self._value(self.text) is _FAILED:
            self.original = _FAILED  # An earlier edit has spoiled the variables.
            return True
        numeric = Tensor | int | float
        if isinstance(self.original, numeric):
            fits = isinstance(value, numeric) and not _makes_a_flag_real(self.original, value)
        else:
            fits = value is not _FAILED and (self.is_a_loop or type(value) is type(self.original))
        return fits and not (self.must_move and _is_same(value, self.original))

    def _value(self, text: str) -> object:
        try:
            with torch.no_grad():
                value = eval(f"({text})", dict(self.names))
                return bool(value) if self.is_branch else value
        except Exception:
            return _FAILED


def _makes_a_flag_real(old: object, new: object) -> bool:
    is_a_flag = isinstance(old, Tensor) and old.dtype == torch.bool
    return is_a_flag and isinstance(new, Tensor) and new.is_floating_point()


def _is_same(one: object, other: object) -> bool:
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if isinstance(one, Tensor) and isinstance(other, Tensor):
        is_plain = not (one.is_nested or other.is_nested)
        return is_plain and one.dtype == other.dtype and torch.equal(one, other)
    return isinstance(one, int | float) and isinstance(other, int | float) and one == other

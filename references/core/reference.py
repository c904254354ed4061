"""The shape of a reference: frozen keyword fields, which are its conventions, and a formula."""

import json
import math
import types
import typing
from dataclasses import Field, dataclass, fields
from functools import cache
from typing import Any, ClassVar, Literal, Self, TypeVar, Union, cast, dataclass_transform

from torch import Tensor

from rlparity.references.core.tokens import Aggregation, EmptyRows, Expected, Tokens

Value = TypeVar("Value", bound=float | str)


class _NumberFromCode(float): ...


class _ChoiceFromCode(str): ...


def from_code(value: Value) -> Value:
    """Marks a field's value as taken from the code under test, not from a paper or its docs."""
    return cast(Value, _ChoiceFromCode(value) if isinstance(value, str) else _NumberFromCode(value))


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Reference:
    """Subclasses become frozen dataclasses. The first line of the docstring is the formula."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    paper: ClassVar[str | None] = None
    family: ClassVar[str] = "tokens"
    """The kind of input that a user's target gets when it claims this reference."""
    row_advantages: ClassVar[bool] = False
    """Whether the formula is defined only for advantages that are constant along a row."""
    penalises_length: ClassVar[bool] = False
    """Whether it is an advantage that should never favour the longer of two equal rollouts."""
    signed: ClassVar[tuple[str, ...]] = ()
    """Numeric fields that may be negative."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, repr=False)(cls)

    def __post_init__(self) -> None:
        for name, allowed in choices(self).items():
            value = getattr(self, name)
            if allowed and value not in allowed:
                raise ValueError(f"{type(self).__name__}: {name}={value!r} is not in {allowed}")
            if isinstance(value, int | float) and (
                math.isnan(value) or (value < 0 and name not in self.signed)
            ):
                raise ValueError(f"{type(self).__name__}: {name}={value!r} must be at least 0")

    @property
    def independent(self) -> bool:
        """False if a field is `from_code`. A class whose whole formula is sets this to False."""
        return not {_NumberFromCode, _ChoiceFromCode} & set(map(type, vars(self).values()))

    def __call__(self, tokens: Tokens) -> Expected:
        raise NotImplementedError

    def after(self, tokens: Tokens) -> Self:
        """The reference of the next call, for a formula with state."""
        return self

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        """Widens what a target may be off by, where this formula magnifies rounding error.

        It never changes the value. docs/reference/comparison.md lists every override.
        """
        return result

    def __repr__(self) -> str:
        shared_last = sorted(fields(self), key=lambda f: f.name in ("aggregation", "empty_rows"))
        shown = [
            f"{f.name}={json.dumps(value) if isinstance(value, str) else repr(value)}"
            for f in shared_last
            if (value := getattr(self, f.name)) != f.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def choices(reference: Reference) -> dict[str, tuple[Any, ...]]:
    """For each field, the values that its `Literal` or `bool` annotation allows, if any."""
    return _choices(cast(type, type(reference)))


@cache
def _choices(kind: type) -> dict[str, tuple[Any, ...]]:
    hints = typing.get_type_hints(kind)
    return {f.name: _literals(hints[f.name]) for f in fields(kind)}


def _literals(hint: Any) -> tuple[Any, ...]:
    if hint is bool:
        return (False, True)
    if hint is types.NoneType:
        return (None,)
    if typing.get_origin(hint) is Literal:
        return typing.get_args(hint)
    if typing.get_origin(hint) in (Union, types.UnionType):
        parts = [_literals(part) for part in typing.get_args(hint)]
        return sum(parts, ()) if all(parts) else ()
    return ()


class TokenLoss(Reference):
    """A loss that aggregates one term a token. Subclasses give `terms`."""

    aggregation: Aggregation
    empty_rows: EmptyRows | None = None
    """Whether an empty row counts in a mean over rows. None allows either, consistently."""

    def terms(self, tokens: Tokens) -> Tensor:
        raise NotImplementedError

    def __call__(self, tokens: Tokens) -> Expected:
        return self.aggregated(tokens, self.terms(tokens))

    def aggregated(self, tokens: Tokens, terms: Tensor) -> Expected:
        result = tokens.aggregate(terms, self.aggregation, self.empty_rows)
        return self.allow_for_rounding(tokens, result)


class Expression(Reference):
    """Any result that is not an aggregate of one term a token. Subclasses give `formula`."""

    def formula(self, tokens: Tokens) -> Expected:
        raise NotImplementedError

    def __call__(self, tokens: Tokens) -> Expected:
        return self.allow_for_rounding(tokens, self.formula(tokens))

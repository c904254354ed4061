"""Reading and varying the fields of a reference, and of the references inside it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import fields, replace
from typing import Any

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Tokens


def parts(reference: Reference, prefix: str = "") -> Iterator[tuple[str, Reference]]:
    """The reference and those nested in it, each with its dotted prefix."""
    yield prefix, reference
    for field in fields(reference):
        if isinstance(inner := getattr(reference, field.name), Reference):
            yield from parts(inner, f"{prefix}{field.name}.")


def formula_part(reference: Reference) -> Reference:
    """The first part that wraps no other: the formula that the rest scales or adds to."""
    return next(part for _, part in parts(reference) if len(list(parts(part))) == 1)


def conventions(reference: Reference) -> dict[str, Any]:
    """Every plain field, by dotted path."""
    return {
        prefix + field.name: value
        for prefix, part in parts(reference)
        for field in fields(part)
        if not isinstance(value := getattr(part, field.name), Reference)
    }


def same_path(path: str, among: Collection[str]) -> str | None:
    """That path, or it in more wrappers: a setting may add one, as prioritised replay does."""
    wrapped = (each for each in among if re.fullmatch(rf"(inner\.)*{re.escape(path)}", each))
    return min(wrapped, key=len, default=None)


def with_convention(reference: Reference, path: str, value: Any) -> Reference:
    name, _, rest = path.partition(".")
    if rest:
        value = with_convention(getattr(reference, name), rest, value)
    return replace(reference, **{name: value})


def with_part(reference: Reference, prefix: str, part: Reference) -> Reference:
    """The reference with another part at one of the prefixes that `parts` gives."""
    return with_convention(reference, prefix[:-1], part) if prefix else part


def has_state(reference: Reference) -> bool:
    return any(type(part).after is not Reference.after for _, part in parts(reference))


def advanced(reference: Reference, tokens: Tokens) -> Reference:
    """With each part's state as a call on these tokens leaves it."""
    for prefix, part in list(parts(reference)):
        if (following := part.after(tokens)) is not part:
            reference = with_part(reference, prefix, following)
    return reference

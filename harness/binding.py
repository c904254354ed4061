"""Calling a user's function, whether it takes a batch or the tensors under names of its own."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import torch
from torch import Tensor

from rlparity.families import Batch, Draw, Family
from rlparity.model.batch_fields import FIELDS, meaning_of
from rlparity.model.recipe import Recipe

# No side of it fits the other, so a tensor of the wrong shape cannot broadcast by luck.
_TRIAL = Recipe(rows=4, width=7, layout="full")
_ONE_A_ROW = (
    "{0}.advantages.gather(1, {0}.mask.long().argmax(1, True))[:, 0].where({0}.mask.any(1), 0)"
)


@dataclass(frozen=True)
class Binding:
    function: Callable[..., Any]
    fields: Mapping[str, str] | None
    """By parameter. None for a function of a batch."""
    positional: int = 0
    """How many of them cannot be given by name."""
    by_row: bool = False
    """It takes one advantage a row."""
    counts: bool = False
    """It does arithmetic on its mask that booleans do not allow."""

    def __call__(self, batch: Batch, _: object = None) -> Any:
        if self.fields is None:
            result = self.function(batch)
        else:
            given = {name: self._tensor(batch, field) for name, field in self.fields.items()}
            first = [given.pop(name) for name in list(given)[: self.positional]]
            result = self.function(*first, **given)
        return result[0] if isinstance(result, tuple) and result else result

    def _tensor(self, batch: Batch, field: str) -> Tensor:
        if field == "advantages" and self.by_row:
            first = batch.mask.long().argmax(1, True)
            return batch.advantages.gather(1, first)[:, 0].where(batch.mask.any(1), 0)
        tensor: Tensor = getattr(batch, field)
        return tensor.long() if field == "mask" and self.counts else tensor

    def arguments_text(self, batch: str) -> str:
        """The same call, for a script."""
        if self.fields is None:
            return batch
        special = {"advantages": _ONE_A_ROW} if self.by_row else {}
        special |= {"mask": "{0}.mask.long()"} if self.counts else {}
        texts = [special.get(each, "{0}." + each).format(batch) for each in self.fields.values()]
        named = [f"{name}={text}" for name, text in zip(self.fields, texts, strict=True)]
        return ", ".join([*texts[: self.positional], *named[self.positional :]])

    def settled(self, family: Family) -> "Binding":
        """With the shapes that the function turns out to take."""
        if self.fields is None:
            return self
        domain = replace(family.domain, row_advantages=True)
        tensors = family.fill(Draw(domain.fit(_TRIAL), domain))
        results = {}
        for counts, by_row in product((False, True), repeat=2):
            tried = replace(self, by_row=by_row, counts=counts)
            # If no form runs, the checks report the plain one's exception.
            with suppress(Exception):
                if by_row not in results:
                    results[by_row] = tried, tried(Batch(lambda name: _copy(tensors[name])))
        if len(results) == 2 and not _alike(results[False][1], results[True][1]):
            del results[False]  # It broadcast each row's advantage over the other rows.
        return results[min(results)][0] if results else self


def _copy(tensor: Tensor) -> Tensor:
    return tensor.float().requires_grad_().clone() if tensor.is_floating_point() else tensor.clone()


def _alike(one: Any, other: Any) -> bool:
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return all(_alike(one[name], other.get(name)) for name in one)
    if not (isinstance(one, Tensor) and isinstance(other, Tensor)):
        return True
    return one.shape == other.shape and torch.allclose(one, other, 1e-4, 1e-6, equal_nan=True)


def bind(
    function: Callable[..., Any], given: Mapping[str, str], offered: Collection[str]
) -> Binding:
    """`given` maps parameters to fields. Raises TypeError for any that remain unknown."""
    parameters = _parameters(function)
    required = [each.name for each in parameters if each.default is each.empty]
    if not given and (len(required) < 2 or required[0] in ("batch", "self")):
        return Binding(function, None)
    open_ones = [
        p.name
        for p in parameters
        if (p.default is p.empty or p.default is None) and p.name not in given
    ]
    meant = {name: meaning_of(name) for name in open_ones}
    taken = {*meant.values(), *given.values()}
    or_else = {"either_policy": "logp", "last_resort_mask": "mask"}
    meant = {
        k: or_else[x] if x in or_else and or_else[x] not in taken else x for k, x in meant.items()
    }
    fields = {
        k: x for k, x in meant.items() if x and x in FIELDS and (k in required or x in offered)
    }
    problems = _problems(fields, given, required, [each.name for each in parameters], offered)
    if problems:
        raise TypeError(
            f"cannot tell what {getattr(function, '__name__', 'the function')} takes: "
            f"{'; '.join(problems)}. Map the names, as in "
            f'rlparity.target(..., arguments={{"{required[0] if required else "x"}": "logp"}}), or '
            f"give them defaults. The fields are {', '.join(sorted({*offered}))}"
        )
    fields |= given
    ordered = {each.name: fields[each.name] for each in parameters if each.name in fields}
    unnamed = [
        each for each in parameters if each.kind is each.POSITIONAL_ONLY and each.name in fields
    ]
    return Binding(function, ordered, len(unnamed))


def _problems(
    fields: Mapping[str, str],
    given: Mapping[str, str],
    required: list[str],
    names: list[str],
    offered: Collection[str],
) -> list[str]:
    takers = defaultdict(list)
    for name, field in fields.items():
        takers[field].append(name)
    unknown = [name for name in required if name not in fields and name not in given]
    return [
        *[f"no field is called {' or '.join(unknown)}"] * bool(unknown),
        *(
            f"{' and '.join(each)} may both be {field}"
            for field, each in takers.items()
            if each[1:]
        ),
        *(f"it has no parameter {name}" for name in given if name not in names),
        *(
            f"there is no field {each}"
            for each in given.values()
            if each not in (*offered, *FIELDS)
        ),
    ]


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """A wrapper's own, unless it passes everything on."""
    function = function.forward if isinstance(function, torch.nn.Module) else function
    for follows in (False, True):
        try:
            found = inspect.signature(function, follow_wrapped=follows).parameters.values()
        except (TypeError, ValueError):
            break
        if named := [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]:
            return named
    return []

"""Which of an operation's frames to name, and how a line is written in a result."""

import ast
import inspect
import linecache
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from types import CodeType

import torch
from torch import Tensor

from rlparity.families import Batch
from rlparity.model.findings import Line
from rlparity.worker.locating.source import Definition, source_file
from rlparity.worker.locating.trace import Place, Trace
from rlparity.worker.targets.listing import shown_path
from rlparity.worker.targets.subject import Subject


def is_a_mask(name: str, value: object) -> bool:
    if not isinstance(value, Tensor) or value.is_nested or not value.dim():
        return False
    return value.dtype == torch.bool or "mask" in name


@dataclass(frozen=True)
class Suspect:
    place: Place
    inner: Place | None = None
    """In a helper, whose other callers share the fault."""
    is_a_divisor: bool = False


@dataclass(frozen=True)
class Frames:
    subject: Subject
    trace: Trace

    def is_declared(self, code: CodeType) -> bool:
        """Whether it is part of the function or class that the target names, or of a base."""
        location = self.subject.target.location
        location = inspect.unwrap(location) if callable(location) else location
        names = [
            getattr(each, "__qualname__", "") for each in getattr(location, "__mro__", [location])
        ]
        return any(f"{code.co_qualname}.".startswith(f"{name}.") for name in names if name)

    def declared(self, stack: Sequence[Place]) -> Place:
        """The deepest that is, or else the deepest of all."""
        return next((each for each in stack[::-1] if self.is_declared(each.code)), stack[-1])

    def with_the_mask(self, stack: Sequence[Place]) -> Place:
        """A helper that is not given the mask is not to blame for what padding does."""
        return next(filter(self._masks_at, stack[::-1]), None) or self.declared(stack)

    def has_another_mask(self, place: Place, mask: Tensor) -> bool:
        """Then whatever made that mask may be at fault."""
        masks = [each for each in self._masks_at(place) if isinstance(each, Tensor)]
        masks = [each for each in masks if each.shape == mask.shape]
        return bool(masks) and not any(each.bool().equal(mask) for each in masks)

    def _masks_at(self, place: Place) -> list[Tensor | Batch]:
        names = self.trace.names.get(place, {})
        return [v for k, v in names.items() if isinstance(v, Batch) or is_a_mask(k, v)]

    def is_shared(self, code: CodeType) -> bool:
        """Whether it is a helper that code which did not run uses too, and may need as it is."""
        is_a_helper = not self.is_declared(code) and code not in self._callers
        return is_a_helper and code.co_name in self._used_elsewhere

    @cached_property
    def _callers(self) -> set[CodeType]:
        """Of what the target names."""
        stacks = ([place.code for place in each.stack] for each in self.trace.operations)
        return {
            code
            for codes in set(map(tuple, stacks))
            for n, code in enumerate(codes)
            if any(map(self.is_declared, codes[n:])) and not any(map(self.is_declared, codes[:n]))
        }

    @cached_property
    def _used_elsewhere(self) -> set[str]:
        ran = {(each.co_filename, each.co_firstlineno) for each in self.trace.functions}
        idle = (
            each
            for path in {path for path, _ in ran}
            for each in ast.walk(source_file(path).tree)
            if isinstance(each, Definition)
            and (path, min(x.lineno for x in (each, *each.decorator_list))) not in ran
        )
        used = (node for each in idle for node in ast.walk(each))
        return {getattr(node, "id", getattr(node, "attr", "")) for node in used}

    def reads_an_input(self, code: CodeType) -> bool:
        """Then it holds a formula, and is no utility."""
        own = (each for each in self.trace.operations if each.stack and each.stack[-1].code is code)
        given = (p.result for each in own for p in each.parents if p and not p.stack)
        return any(each is not None and each.is_floating_point() for each in given)

    def line(self, place: Place) -> Line:
        code = linecache.getline(place.code.co_filename, place.number).strip()
        return Line(file=self.file(place.code), number=place.number, code=code)

    def file(self, code: CodeType) -> str:
        same_file = (
            f for c, f in self.trace.functions.items() if c.co_filename == code.co_filename
        )
        module = next((f.__globals__.get("__name__", "") for f in same_file), "")
        return shown_path(code.co_filename, module, self.subject.source)

"""The tensor operations of one call, each with the target's own frames that led to it."""

import gc
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from traceback import walk_stack, walk_tb
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rlparity.families.case import Call
from rlparity.model.requests import UpstreamSource
from rlparity.worker.sides.local import Inputs, LocalSide
from rlparity.worker.sides.side import Observation
from rlparity.worker.targets.subject import Subject

ESCAPES = {"item", "tolist", "numpy", "__bool__", "__float__", "__int__", "__index__"}
"""Their results go on as Python values, where no trace can follow."""
_LIBRARIES = {"rlparity", "torch", *sys.stdlib_module_names}


class Place(NamedTuple):
    code: CodeType
    number: int


@dataclass(eq=False)
class Operation:
    name: str
    stack: tuple[Place, ...]
    """The target's own frames, outermost first. Empty for what an adapter or the harness does."""
    operands: list[Any]
    """Positional and then by keyword, with tensors as they were before it ran."""
    parents: list["Operation | None"]
    """What made each operand."""
    result: Tensor | None
    differentiable: bool
    overwrites_input: bool = False
    receives_nan: bool = False
    emits_nan: bool = False
    """Both in the backward pass, and of infinities too."""

    @property
    def site(self) -> tuple[str, tuple[Place, ...]]:
        """The same for each time that it runs."""
        return self.name, self.stack

    def ancestry(self, through: Callable[["Operation"], bool] = bool) -> set["Operation"]:
        found, left = {self}, [self]
        while left:
            new = {each for each in left.pop().parents if each and through(each)} - found
            found |= new
            left += new
        return found


@dataclass(eq=False)
class Trace:
    operations: list[Operation] = field(default_factory=list)
    last: Operation | None = None
    """The one that made the output."""
    raised_in: tuple[Place, ...] = ()
    raised_below: bool = False
    """In code that the last of those frames was handed, such as a stand-in for a network."""
    names: dict[Place, dict[str, Any]] = field(default_factory=dict)
    """Of each line that ran: the local variables when it was first reached."""
    repeated: set[Place] = field(default_factory=set)
    functions: dict[CodeType, FunctionType] = field(default_factory=dict)
    seen: Observation | None = None

    def first_in_one_function(self, operations: set[Operation]) -> Operation | None:
        """Several may be at fault alike, as a mean and a std are."""
        if len({tuple(place.code for place in each.stack) for each in operations}) != 1:
            return None
        return next(each for each in self.operations if each in operations)


Intervention = Callable[[str, tuple[Place, ...], Callable[..., Any], tuple[Any, ...], Any], Any]
"""Runs an operation, given its name, stack, function, arguments and keywords."""


def traced(subject: Subject, call: Call, output: str, run: Intervention | None = None) -> Trace:
    side = _TracedSide(subject, output, run)
    seen = side(call)
    side.trace.seen = seen
    return side.trace


class _TracedSide(LocalSide):
    def __init__(self, subject: Subject, output: str, run: Intervention | None) -> None:
        super().__init__(subject, forgiving=True)
        self.output, self.run, self.trace = output, run, Trace()

    def _run(self, call: Call, inputs: Inputs) -> object:
        recorder = _Recorder(self.subject, inputs, self.run)
        self.trace = recorder.trace
        before = sys.gettrace()
        sys.settrace(recorder.on_call)
        try:
            with recorder:
                returned = super()._run(call, inputs)
        except Exception as error:
            recorder.note_exception(error)
            raise
        finally:
            sys.settrace(before)
            recorder.note_functions()
        if not isinstance(returned, Mapping):
            self.trace.last = recorder.maker_of(returned)
            return returned
        self.trace.last = recorder.maker_of(returned.get(self.output))
        return {
            name: value.detach() if isinstance(value, Tensor) and name != self.output else value
            for name, value in returned.items()
        }


class _Recorder(TorchFunctionMode):
    def __init__(self, subject: Subject, inputs: Inputs, run: Intervention | None) -> None:
        super().__init__()
        self.source, self.inputs, self.run, self.trace = subject.source, inputs, run, Trace()
        self._makers: dict[int, tuple[Tensor, Operation]] = {}
        self._turns: dict[Operation, int] = {}
        self._reached: set[tuple[Place, int]] = set()
        self._own: dict[CodeType, bool] = {}
        self._frames: dict[CodeType, FrameType] = {}

    def maker_of(self, value: object) -> Operation | None:
        """A view is as new as the last write to what it is a view of."""
        if not isinstance(value, Tensor):
            return None
        made = [
            self._makers[id(each)][1] for each in (value, value._base) if id(each) in self._makers
        ]
        return max(made, key=self._turns.__getitem__, default=None)

    def is_own(self, frame: FrameType) -> bool:
        if (own := self._own.get(frame.f_code)) is None:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if isinstance(self.source, UpstreamSource):
                names = *self.source.packages, *self.source.release.plugins
                own = package in {name.partition(".")[0] for name in names}
            else:
                own = package not in _LIBRARIES
            own = self._own[frame.f_code] = own and Path(frame.f_code.co_filename).is_file()
        return own

    def on_call(self, frame: FrameType, *_: object) -> Any:
        if not self.is_own(frame):
            return None
        self._frames.setdefault(frame.f_code, frame)
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        place = Place(frame.f_code, frame.f_lineno)
        if event != "line":
            return self._on_line
        # A call that spans lines comes back to its first, but at another instruction.
        if (place, frame.f_lasti) in self._reached:
            self.trace.repeated.add(place)
        self._reached.add((place, frame.f_lasti))
        if place not in self.trace.names:
            self.trace.names[place] = dict(frame.f_locals)
        return self._on_line

    def note_functions(self) -> None:
        """A frame has no attribute for its function, but refers to it once it has ended."""
        for code, frame in self._frames.items():
            for each in gc.get_referents(frame):
                if isinstance(each, FunctionType) and each.__code__ is code:
                    self.trace.functions[code] = each

    def note_exception(self, error: BaseException) -> None:
        frames = list(walk_tb(error.__traceback__))
        own = [each for each in frames if self.is_own(each[0])]
        below = frames[frames.index(own[-1]) + 1 :] if own else []
        packages = {
            str(f.f_globals.get("__name__")).partition(".")[0]
            for f, _ in below
            if f.f_globals is not globals()
        }
        self.trace.raised_below = bool(packages - {"torch"})
        self.trace.raised_in = tuple(Place(frame.f_code, number) for frame, number in own)

    def _stack(self) -> tuple[Place, ...]:
        places = []
        for frame, number in walk_stack(sys._getframe(2)):
            if frame.f_code is Inputs.fetch.__code__:
                return ()  # A field is copied when the target first asks for it.
            if frame.f_code is _TracedSide._run.__code__:
                break
            if self.is_own(frame):
                places.append(Place(frame.f_code, number))
        return tuple(places[::-1])

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("__get__", "__set__", "size", "dim"):
            result = func(*args, **kwargs)
            if not isinstance(result, Tensor):
                return result
        stack, given = self._stack(), list(_leaves([args, kwargs]))
        operands, parents = list(map(_snapshot, given)), list(map(self.maker_of, given))
        versions = list(map(_version, given))
        result = self.run(name, stack, func, args, kwargs) if self.run else func(*args, **kwargs)
        written = [x for x, before in zip(given, versions, strict=True) if _version(x) != before]
        made = [each for each in (*_leaves(result), *written) if isinstance(each, Tensor)]
        is_unchanged = not written and any(result is each for each in given)
        if is_unchanged or not (made or name in ESCAPES):
            return result
        differentiable = any(each.requires_grad for each in made)
        first = _snapshot(made[0]) if made else None
        operation = Operation(name, stack, operands, parents, first, differentiable)
        written += [each._base for each in written if each._base is not None]
        operation.overwrites_input = any(x is y for x in written for _, y, _ in self.inputs.handed)
        self._turns[operation] = len(self._turns)
        self.trace.operations.append(operation)
        for each in (*made, *written):
            self._makers[id(each)] = each, operation  # It is kept, or its id would be used again.
        if first is not None and made[0].grad_fn is not None:
            made[0].grad_fn.register_hook(partial(_note_gradients, operation))
        return result


def _note_gradients(operation: Operation, emitted: Any, received: Any) -> None:
    operation.receives_nan = not all(map(is_finite, received))
    operation.emits_nan = not all(map(is_finite, emitted))


def is_finite(value: object) -> bool:
    return not isinstance(value, Tensor) or value.is_nested or bool(value.isfinite().all())


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield value


def _snapshot(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    # What vmap hands to a function cannot be read once that has returned.
    is_plain = not (torch._C._functorch.is_functorch_wrapped_tensor(value) or value.is_nested)
    return value.detach().clone() if is_plain and not value.is_meta else None


def _version(value: Any) -> int:
    return value._version if isinstance(value, Tensor) and not value.is_inference() else 0

"""Triton's interpreter, which runs a kernel's own Python with NumPy where there is no GPU."""

import inspect
import os
import sys
from functools import cache
from typing import Any

STAND_IN = "the GPU: Triton's interpreter runs the kernels, with NumPy"


def is_on() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def stand_ins() -> list[str]:
    return [STAND_IN] if is_on() else []


@cache
def prepare() -> None:
    if is_on():
        _keep_truth_values()
        _supply_tanh()
        _list_builtins_once()


def _list_builtins_once() -> None:
    """It searches the whole language for them whenever a kernel calls another function."""
    from triton.language.core import is_builtin
    from triton.runtime import interpreter

    @cache
    def names_in(owner: object) -> list[str]:
        return [name for name, _ in inspect.getmembers(owner, is_builtin)]

    def patch(owner: object, *given: Any) -> None:
        for name in names_in(owner):
            if is_builtin(member := getattr(owner, name)):
                interpreter._patch_attr(owner, name, member, *given)

    interpreter._patch_builtin = patch


def _supply_tanh() -> None:
    """It has NumPy's exp and log, but nothing for the functions of the GPU's own maths library."""
    import numpy
    import triton.language as tl
    from triton.language.extra.libdevice import tanh as empty
    from triton.runtime.interpreter import interpreter_builder

    def tanh(x: Any) -> Any:
        return tl.tensor(interpreter_builder.unary_op(x.handle, numpy.tanh), x.type)

    for names in [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]:
        if names.get("tanh") is empty:
            names["tanh"] = tanh


def _keep_truth_values() -> None:
    """It gives a comparison of scalars their type, so a mask made with one is not boolean."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    theirs = InterpreterBuilder.create_splat

    def as_it_is(x: Any) -> Any:
        is_truth = isinstance(x, TensorHandle) and x.data.dtype == bool
        return TensorHandle(x.data, tl.int1) if is_truth else x

    InterpreterBuilder.create_splat = lambda *given: theirs(*map(as_it_is, given))

"""Triton's interpreter, which runs a kernel's own Python with NumPy where there is no GPU."""

import os
from functools import cache
from typing import Any

STAND_IN = "the GPU: Triton's interpreter runs the kernels, with NumPy"


def is_on() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def stand_ins() -> list[str]:
    return [STAND_IN] if is_on() else []


@cache
def keep_truth_values() -> None:
    """It gives a comparison of scalars their type, so a mask made with one is not boolean."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    theirs = InterpreterBuilder.create_splat

    def as_it_is(x: Any) -> Any:
        is_truth = isinstance(x, TensorHandle) and x.data.dtype == bool
        return TensorHandle(x.data, tl.int1) if is_truth else x

    InterpreterBuilder.create_splat = lambda *given: theirs(*map(as_it_is, given))

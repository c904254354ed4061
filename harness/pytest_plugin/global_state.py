"""What a search, or a target, may change in the test process, put back for the tests after it."""

import os
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any


@contextmanager
def global_state_kept() -> Iterator[None]:
    import numpy
    import torch

    switches: list[tuple[Callable[[], Any], Callable[[Any], object]]] = [
        (random.getstate, random.setstate),
        (numpy.random.get_state, numpy.random.set_state),
        (torch.get_rng_state, torch.set_rng_state),
        (torch.get_default_dtype, torch.set_default_dtype),
        (torch.get_default_device, torch.set_default_device),
        (torch.is_grad_enabled, torch.set_grad_enabled),
        (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
        (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
        (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
        (torch.get_num_threads, torch.set_num_threads),
        (partial(torch.is_autocast_enabled, "cpu"), partial(torch.set_autocast_enabled, "cpu")),
        (os.getcwd, os.chdir),
    ]

    def restore(get: Callable[[], Any], put: Callable[[Any], object], before: Any) -> None:
        # Setting some of them, even to what they are, has costs.
        if isinstance(before, tuple | torch.Tensor) or get() != before:
            put(before)

    with ExitStack() as stack:
        for get, put in switches:
            with suppress(RuntimeError):  # Some cannot be read beside torch's newer switches.
                stack.callback(restore, get, put, get())
        yield

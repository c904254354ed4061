"""Empty modules for what the trainer imports, and a dense model's step never calls."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

KERNELS = ("dion", "fla", "ring_flash_attn", "torchao", "torchtitan", "triton", "vllm")
AT_THE_SIDE = ("PIL", "datasets", "pandas", "psutil", "pynvml", "torchdata", "verifiers", "wandb")
SERVICES = (
    "prime_rl.trainer.rl.broadcast",
    "prime_rl.utils.heartbeat",
    "prime_rl.utils.metrics_server",
    "prime_rl.utils.monitor",
)
"""They open sockets, or talk to a server."""


class Absent(type):
    """While the trainer is imported, it serves as a base class, a type or a decorator."""

    importing = False

    def __getattr__(cls, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return Absent(f"{cls.__name__}.{name}", (), {})

    def __call__(cls, *_: Any, **__: Any) -> Any:
        if not Absent.importing:
            raise RuntimeError(f"the step called {cls.__name__}, which has no stand-in")
        return cls


class _Finder(MetaPathFinder, Loader):
    def __init__(self) -> None:
        self.names = [n for n in (*KERNELS, *AT_THE_SIDE, *SERVICES) if n not in sys.modules]
        self.made: list[str] = []

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> ModuleSpec | None:
        is_absent = any(f"{fullname}.".startswith(f"{name}.") for name in self.names)
        return ModuleSpec(fullname, self, is_package=True) if is_absent else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(Absent.__getattr__, Absent(module.__name__, (), {}))
        self.made.append(module.__name__)


@contextmanager
def absent_packages() -> Iterator[None]:
    """They are gone afterwards, or torch and transformers would take them for the real ones."""
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    Absent.importing = True
    try:
        yield
    finally:
        Absent.importing = False
        sys.meta_path.remove(finder)
        for name in finder.made:
            del sys.modules[name]

"""What each release's configs offer: fields, defaults and loss types."""

import ast
import inspect
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from rlparity.adapters.declaring import apart_from, varying
from rlparity.api import Option, Release, Settings


def snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])|(?<=IW)(?=OPD)", "_", name).lower()


def numbers_in(setting: str | float | None) -> list[float] | None:
    """A config's list, which a setting holds as one number or as words."""
    return None if setting is None else [float(each) for each in str(setting).split()]


def class_of(algorithm: str, kind: str) -> Any:
    """A trainer or its config, from `trl.experimental` until it has become stable."""
    trl, name = import_module("trl"), algorithm + kind
    home = trl if name in dir(trl) else import_module(f"trl.experimental.{snake_case(algorithm)}")
    return getattr(home, name)


@cache
def why_not_imported(algorithm: str) -> str | None:
    """An experimental one may import only beside a package that TRL does not require."""
    try:
        class_of(algorithm, "Trainer")
    except (ImportError, NameError) as error:
        return f"it does not import here: {error}"
    return None


def trainers_offered() -> list[str]:
    """Experimental ones too. They are read from the source, since some need more packages."""
    trl = import_module("trl")
    sources = (
        each.read_text("utf-8") for each in Path(trl.__path__[0]).glob("experimental/**/*.py")
    )
    names = {
        name for text in sources for name in re.findall(r"(?m)^class ([A-Z]\w+Trainer)\(", text)
    }
    return sorted(names | {name for name in dir(trl) if name.endswith("Trainer")})


@dataclass(frozen=True)
class Algorithm:
    """One of TRL's pairs of a config and a trainer, in one release."""

    name: str
    release: Release

    @property
    def trainer(self) -> Any:
        return class_of(self.name, "Trainer")

    @property
    def fields(self) -> Any:
        return class_of(self.name, "Config").__dataclass_fields__

    @property
    def location(self) -> str:
        file = self.trainer.__module__.removeprefix("trl.").replace(".", "/")
        return f"{file}.py, {self.name}Trainer.train"

    @property
    def log_prob_results(self) -> int:
        return 3 if self.release.at_least(1, 7) else 2

    @property
    def has_a_liger_loss(self) -> bool:
        """Its module imports one only where Liger is installed."""
        names = vars(import_module(self.trainer.__module__))
        return any(name.startswith("LigerFusedLinear") for name in names)

    def option(
        self, name: str, values: Sequence[Any] = (), invalid: Sequence[Any] = ()
    ) -> dict[str, Option]:
        """The field as an option; {} if this release does not have it."""
        if name not in self.fields:
            return {}
        return {name: varying(self._default(name), values, invalid)}

    def _default(self, name: str) -> Any:
        field = self.fields[name]
        value = field.default_factory() if field.default is MISSING else field.default
        return value[0] if name in ("loss_type", "beta") and isinstance(value, list) else value

    def requires(self, fixed: Settings, options: Mapping[str, Option]) -> dict[str, Any]:
        """Where a driver's settings, or the values at which options start, are not the config's."""
        chosen = {**{name: option.default for name, option in options.items()}, **fixed}
        chosen = {name: value for name, value in chosen.items() if name in self.fields}
        return apart_from({name: self._default(name) for name in chosen}, chosen)

    def loss_types(self) -> list[str]:
        """TRL has no registry: these are the names that its loss compares `loss_type` with."""
        source = inspect.getsource(inspect.unwrap(self.trainer._compute_loss))
        names = [
            constant.value
            for node in ast.walk(ast.parse(textwrap.dedent(source)))
            if isinstance(node, ast.Compare) and ast.unparse(node.left).endswith("loss_type")
            for constant in ast.walk(node)
            if isinstance(constant, ast.Constant) and isinstance(constant.value, str)
        ]
        return sorted(set(names))

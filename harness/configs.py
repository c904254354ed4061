"""How an adapter reads a team's run, with its framework's own parser and validator."""

import json
import re
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlparity.model.training_run import Launch as Launch
from rlparity.model.training_run import RunShape as RunShape
from rlparity.model.witness import Setting as Setting
from rlparity.model.witness import Settings
from rlparity.steps.pretrained import tiny_checkpoint as tiny_checkpoint


class Refused(Exception):
    """The framework refuses the config, or it cannot be read. The message is ready to print."""


_SLIPS = (TypeError, AttributeError, LookupError, ZeroDivisionError)


@contextmanager
def as_the_framework() -> Iterator[None]:
    """Around its parser and validator: what they raise is their refusal."""
    try:
        yield
    except (Refused, ImportError):
        raise
    except Exception as error:
        said, last = str(error).strip(), traceback.extract_tb(error.__traceback__)[-1]
        # A bare assertion or a slip in its own code says nothing without the line.
        is_a_slip = isinstance(error, _SLIPS) and not str(last.line).startswith("raise")
        where = f", at `{last.line}`" * (is_a_slip or not said)
        raise Refused(f"{said or type(error).__name__}{where}") from error


@dataclass(frozen=True)
class TargetUse:
    """A target that a run reaches. Each of its settings has the value of its key."""

    target: str
    instead: Mapping[str, Setting] = field(default_factory=dict)
    """Settings whose value is not that of one key."""
    keys: Mapping[str, str | None] = field(default_factory=dict)
    """Where a setting is not at its usual key. With None, it keeps the target's default."""
    shape: RunShape | None = None
    """If not the whole run's."""


@dataclass(frozen=True, kw_only=True)
class Resolved:
    values: Settings
    """The whole config by dotted key, as the framework has completed it."""
    given: Collection[str]
    """The keys that the user set."""
    changed: Collection[str]
    """The keys whose values are not the defaults."""
    uses: Sequence[TargetUse]
    shape: RunShape
    understood: Mapping[str, str]
    """The "estimator", "aggregation", "KL term" and "splitting", in the framework's words."""
    accounted: Collection[str] = ()
    """Keys that chose the targets or the shape, or that `not_checked` speaks of."""
    extra: Collection[str] = ()
    """Keys that the framework does not have."""
    idle: Collection[str] = ()
    """Keys that this run never comes to read, though their targets would."""
    not_checked: Sequence[str] = ()
    suited: Settings = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RunReader:
    read: Callable[[Launch], Resolved]
    keys_of: Callable[[str, str], Sequence[str]]
    """Where a target's setting may stand in a config. The first that is there counts."""
    spell: Callable[[str, Setting], list[str] | None]
    """The arguments that give a key a value, if any do."""
    of_the_loss: str
    """A regular expression for the keys of the loss and the estimator."""
    of_the_layout: str
    """And for the others that bear on the update."""
    on_the_command_line: bool = True
    """False if the framework takes only a file, so that `spell` serves `read` alone."""

    def bears(self, key: str) -> bool:
        return any(re.fullmatch(each, key) for each in (self.of_the_loss, self.of_the_layout))


def flattened(tree: Mapping[str, Any], as_text: Callable[[Any], str] = json.dumps) -> Settings:
    """By dotted key. `as_text` writes a list, or whatever else is no plain value."""
    found: Settings = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            found |= {f"{key}.{k}": each for k, each in flattened(value, as_text).items()}
        else:
            is_plain = value is None or type(value) in (bool, int, float, str)
            found[str(key)] = value if is_plain else as_text(value)
    return found


def differing(values: Settings, defaults: Settings) -> list[str]:
    return [key for key, value in values.items() if value != defaults.get(key)]


def clean_copy(file: str | Path, name: str) -> Path:
    """Without a byte order mark, and under a name whose suffix the framework knows."""
    try:
        text = Path(file).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Refused(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Refused(f"{file}: not UTF-8. Save it as UTF-8") from None
    copy = Path(tempfile.mkdtemp(prefix="copy-"), name)
    copy.write_text(text, encoding="utf-8")
    return copy


def as_flags(overrides: Sequence[str]) -> list[str]:
    """A profile's key=value, for a framework that takes `--key value`."""
    pairs = (each.lstrip("+").partition("=") for each in overrides)
    return [word for key, _, value in pairs for word in (f"--{key}", value)]

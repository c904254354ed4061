"""A team's own training config, YAML or TOML, with Hydra-style overrides."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlparity.host.documents import read_text, read_toml
from rlparity.host.errors import UsageError
from rlparity.model.witness import Setting

ABSENT = object()
MAX_INCLUDE_DEPTH = 16


class TrainingConfig:
    def __init__(self, path: Path | None, overrides: Sequence[str]) -> None:
        self.name = str(path or "overrides")
        self._tree = _composed(path, 0) if path else OmegaConf.create()
        for override in overrides:
            self._apply(override)

    def top_level_keys(self) -> set[str]:
        return {str(key) for key in self._tree}

    def first(self, keys: Sequence[str]) -> list[Setting]:
        """The value at the first of these dotted keys that is there, in a list of one or none."""
        for key in keys:
            value = self._select(key)
            if OmegaConf.is_list(value):
                return [json.dumps(OmegaConf.to_container(value), default=str)]
            if value is None or isinstance(value, bool | int | float | str):
                return [value]
        return []

    def _select(self, key: str) -> Any:
        try:
            return OmegaConf.select(self._tree, key, default=ABSENT)
        except OmegaConfBaseException as error:
            raise UsageError(
                f"{self.name}: {key}: {_first_line(error)}. Give its value under `overrides`."
            ) from None

    def _apply(self, override: str) -> None:
        key, equals, value = override.strip().lstrip("+~").partition("=")
        try:
            if override.strip().startswith("~"):
                parent, _, last = key.rpartition(".")
                if isinstance(table := OmegaConf.select(self._tree, parent), DictConfig):
                    table.pop(last, None)
            elif equals and key and key == "".join(key.split()):
                self._tree.merge_with_dotlist([f"{key}={value}"])
            else:
                raise UsageError(f"The override {override!r} is not of the form key=value.")
        except (OmegaConfBaseException, yaml.YAMLError) as error:
            raise UsageError(f"The override {override!r} fails: {_first_line(error)}.") from None


def _composed(path: Path, depth: int) -> DictConfig:
    """Hydra's `defaults` are followed where they name files beside this one.

    The others are the framework's own, whose values the targets already have.
    """
    if depth > MAX_INCLUDE_DEPTH:
        raise UsageError(f"{path}: its `defaults` include one another.")
    own = _loaded(path)
    listed = own.pop("defaults", None)
    entries = list(listed) if OmegaConf.is_list(listed) else []
    merged = OmegaConf.create()
    try:
        for entry in entries if "_self_" in entries else [*entries, "_self_"]:
            merged.merge_with(own if entry == "_self_" else _included(entry, path, depth))
    except (OmegaConfBaseException, TypeError) as error:
        raise UsageError(f"{path}: its `defaults` do not merge: {_first_line(error)}.") from None
    return merged


def _included(entry: Any, path: Path, depth: int) -> DictConfig:
    pairs = entry.items_ex(resolve=False) if isinstance(entry, DictConfig) else []
    key, choice = pairs[0] if pairs else (entry, None)
    group, _, package = str(key).rpartition(" ")[2].lstrip("/").partition("@")
    name = f"{group}/{choice}" if pairs else group
    file = path.parent / f"{name.removesuffix('.yaml')}.yaml"
    part = OmegaConf.create()
    if not file.is_file():
        return part
    first_words = read_text(file).split()[:3]
    declared = first_words[2] if first_words[:2] == ["#", "@package"] and first_words[2:] else ""
    package = package or declared or name.rpartition("/")[0].replace("/", ".")
    if package in ("", "_global_", "_here_"):
        return _composed(file, depth + 1)
    OmegaConf.update(part, package, _composed(file, depth + 1))
    return part


def _loaded(path: Path) -> DictConfig:
    try:
        if path.suffix.lower() == ".toml":
            return OmegaConf.create(read_toml(path), flags={"allow_objects": True})
        text = read_text(path)
        if not isinstance(yaml.compose(text, yaml.SafeLoader), yaml.MappingNode):
            raise UsageError(f"{path}: expected a YAML mapping of keys to values.")
        return DictConfig(OmegaConf.create(text))
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, OmegaConfBaseException, RecursionError) as error:
        raise UsageError(f"{path}: cannot be read: {_first_line(error)}.") from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")

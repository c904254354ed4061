"""Profiles: the targets and settings of one upstream that a team trains with."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlparity.host.documents import Strict, read_toml, validated
from rlparity.host.errors import UsageError, suggestion
from rlparity.host.project.config import ProfileTable
from rlparity.host.upstreams.spec import UpstreamSpec
from rlparity.model.targets import TargetInfo
from rlparity.model.witness import Setting, Settings

if TYPE_CHECKING:
    from rlparity.host.project.training_config import TrainingConfig

PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Switch(Strict):
    keys: list[str]
    default: bool | int | float | str = False


class Rule(Strict):
    targets: list[str]
    """Patterns, in which {name} stands for a switch's value."""
    when: dict[str, bool | list[str]] = {}
    """By switch: whether it must be on, or the values that it may have."""
    sections: list[str] = []
    """Where the targets' settings stand, under their own names. The first that has one wins."""


class ProfileMap(Strict):
    """An adapter's profile.toml: how the upstream's training config selects targets."""

    top_level: list[str]
    switches: dict[str, Switch] = {}
    rules: list[Rule]


@dataclass(frozen=True)
class TargetPattern:
    pattern: str
    required: bool
    """The user chose it, so it is a mistake if no target matches."""
    sections: Sequence[str] = ()


@dataclass(frozen=True)
class Profile:
    place: str
    reaches: list[TargetPattern]
    settings: Settings = field(default_factory=dict)
    training: "TrainingConfig | None" = None

    def settings_for(self, target: TargetInfo) -> Settings | None:
        """None if the profile does not reach the target."""
        matching = [each for each in self.reaches if fnmatchcase(target.id, each.pattern)]
        if not matching:
            return None
        sections = [section for each in matching for section in each.sections]
        own = {name: value for name, value in self.settings.items() if name in target.defaults}
        unset = [name for name in target.defaults if name not in own]
        return self._trained_with(unset, sections) | own

    def _trained_with(self, names: list[str], sections: list[str]) -> Settings:
        if self.training is None:
            return {}
        found = {name: self.training.first([f"{s}.{name}" for s in sections]) for name in names}
        return {name: values[0] for name, values in found.items() if values}

    def require_fit(self, targets: Sequence[TargetInfo]) -> None:
        """A misspelt target or setting would otherwise make every finding look like noise."""
        ids = [target.id for target in targets]
        for pattern in (each.pattern for each in self.reaches if each.required):
            if not any(fnmatchcase(each, pattern) for each in ids):
                raise UsageError(
                    f"{self.place}: no target is {pattern!r}. {suggestion(pattern, ids)}"
                )
        reached = [target for target in targets if self.settings_for(target) is not None]
        if any(target.broken for target in reached):
            return
        known = {name for target in reached for name in target.defaults}
        if name := next((name for name in self.settings if name not in known), None):
            raise UsageError(
                f"{self.place}.settings: none of the profile's targets has the setting {name!r}. "
                + suggestion(name, known)
            )


def read_profile(spec: UpstreamSpec, table: ProfileTable, root: Path, place: str) -> Profile:
    named = [TargetPattern(pattern.lower(), required=True) for pattern in table.targets]
    if table.config is None and not table.overrides:
        return Profile(place, named or [TargetPattern("*", required=True)], table.settings)

    from rlparity.host.project.training_config import TrainingConfig

    path = spec.folder / "profile.toml"
    if not path.is_file():
        raise UsageError(
            f"{place}: the training configs of {spec.name} cannot be read. "
            "Give `targets` and `settings` instead."
        )
    mapping = validated(ProfileMap, read_toml(path), path)
    training = TrainingConfig(root / table.config if table.config else None, table.overrides)
    if not training.top_level_keys() & set(mapping.top_level):
        raise UsageError(
            f"{training.name} is not a training config of {spec.name}: "
            f"it has none of the keys {', '.join(mapping.top_level)}."
        )
    return Profile(place, [*named, *_reaches(mapping, training)], table.settings, training)


def _reaches(mapping: ProfileMap, training: "TrainingConfig") -> list[TargetPattern]:
    switches: dict[str, Setting] = {
        name: (*training.first(switch.keys), switch.default)[0]
        for name, switch in mapping.switches.items()
    }
    return [
        TargetPattern(
            PLACEHOLDER.sub(lambda name: str(switches[name[1]]).lower(), pattern),
            required=PLACEHOLDER.search(pattern) is not None,
            sections=rule.sections,
        )
        for rule in mapping.rules
        if all(_holds(switches[name], wanted) for name, wanted in rule.when.items())
        for pattern in rule.targets
    ]


def _holds(value: Any, wanted: bool | list[str]) -> bool:
    return bool(value) == wanted if isinstance(wanted, bool) else value in wanted

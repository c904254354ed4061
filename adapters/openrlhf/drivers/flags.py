"""What each release's command line offers, and its defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlparity.adapters.declaring import apart_from, varying
from rlparity.adapters.openrlhf.drivers.loading import flag, run_command_line
from rlparity.api import Option, Release, Settings


@dataclass(frozen=True)
class Flags:
    """A training script's flags, under the names that they have had since 0.10.2."""

    release: Release
    script: str = "train_ppo_ray"

    @property
    def flat(self) -> bool:
        return not self.release.at_least(0, 10, 2)

    def _actions(self) -> Any:
        needed = ("--" + flag("critic.model_name_or_path", self.flat), "unused")
        parser = run_command_line(self.script, needed if "ppo" in self.script else ())["parser"]
        return parser._option_string_actions

    def action(self, name: str) -> Any:
        return self._actions().get("--" + flag(name, self.flat))

    def names(self) -> list[str]:
        return list(dict.fromkeys(each.dest for each in self._actions().values()))

    def default(self, name: str) -> Any:
        value = self.action(name).default
        return " ".join(map(str, value)) if isinstance(value, list | tuple) else value

    def requires(self, chosen: Settings) -> dict[str, Any]:
        known = {name: value for name, value in chosen.items() if self.action(name) is not None}
        return apart_from({name: self.default(name) for name in known}, known)

    def option(
        self, name: str, values: Sequence[Any] = (), invalid: Sequence[Any] = ()
    ) -> dict[str, Option]:
        """The flag as an option, with its own choices unless values are given; {} if absent."""
        action = self.action(name)
        if action is None:
            return {}
        return {name: varying(self.default(name), values or action.choices or (), invalid)}

    def options(self, values: Mapping[str, Sequence[Any]]) -> dict[str, Option]:
        return {k: v for name in values for k, v in self.option(name, values[name]).items()}

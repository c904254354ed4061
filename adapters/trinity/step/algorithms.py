"""The functions that an `algorithm_type` names, and the settings that each of them is given."""

import inspect
import json
from typing import Any

from rlparity.adapters.trinity.drivers import registries
from rlparity.adapters.trinity.drivers.algorithm import KINDS, section_of
from rlparity.api import Settings

PENALTY_COEF = "kl_penalty_fn_args.kl_coef"
ARGUMENTS = {
    "policy_loss_fn": ("clip_range_high", "beta", "label_smoothing", "mu"),
    "kl_loss_fn": ("kl_coef",),
    "entropy_loss_fn": ("entropy_coef",),
    "advantage_fn": (),
    "kl_penalty_fn": (PENALTY_COEF,),
}
"""The options that are arguments of each key's function, where it takes them."""


def algorithm_of(settings: Settings) -> Any:
    return registries.entry("algorithm", settings["algorithm_type"])


def function_names(settings: Settings) -> dict[str, str]:
    """What a type leaves open is as in `ppo`."""
    own = registries.entry("algorithm", "ppo").default_config()
    own |= algorithm_of(settings).default_config()
    return {key: settings.get(key) or own[key] for key in KINDS}


def function_of(settings: Settings, key: str) -> Any:
    return registries.entry(KINDS[key], function_names(settings)[key])


def given_to(settings: Settings, key: str) -> dict[str, Any]:
    taken = inspect.signature(function_of(settings, key).__init__).parameters
    if whole := settings.get(f"{key}_args"):
        declared = {
            name: each.default for name, each in taken.items() if each.default is not each.empty
        }
        return declared | dict(json.loads(whole))
    given = {name.rpartition(".")[2]: settings.get(name) for name in ARGUMENTS[key]}
    return {name: value for name, value in given.items() if name in taken and value is not None}


def algorithm_section(settings: Settings, policy_sizes: Settings) -> dict[str, Any]:
    """It names only the functions that the settings do, and leaves the rest to Trinity."""
    given = {key: given_to(settings, key) for key in KINDS}
    given["policy_loss_fn"] |= policy_sizes
    # The mode has a place of its own in the section, so a user may well not repeat it.
    section = section_of(function_names(settings), given, settings, left_out=["loss_agg_mode"])
    section |= {
        k: json.loads(settings[k]) for k in section if k[-5:] == "_args" and settings.get(k)
    }
    return section | {key: settings.get(key) for key in (*KINDS, "algorithm_type")}

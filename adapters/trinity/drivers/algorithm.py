"""The `algorithm` section of a config: as a user writes it, and as Trinity completes it."""

import inspect
from collections.abc import Mapping
from typing import Any

from rlparity.adapters.trinity.drivers import registries
from rlparity.api import Settings

Section = Mapping[str, Any]
KINDS = {
    "policy_loss_fn": "policy",
    "kl_loss_fn": "kl",
    "entropy_loss_fn": "entropy",
    "advantage_fn": "advantage",
    "kl_penalty_fn": "kl",
}
"""The registry in which each key's function is found."""
OWN_MODE = "policy_loss_fn_args.loss_agg_mode"


def written_arguments(function: Any, given: Mapping[str, Any]) -> dict[str, Any] | None:
    """None if nothing departs from the defaults.

    Arguments replace the defaults, so whoever changes one copies the others. They leave out
    `loss_agg_mode`, which has a place of its own in the section.
    """
    defaults, parameters = function.default_args(), inspect.signature(function.__init__).parameters
    known = {name: parameter.default for name, parameter in parameters.items()} | defaults
    if all(known.get(name) == value for name, value in given.items()):
        return None
    return {name: value for name, value in defaults.items() if name != "loss_agg_mode"} | {**given}


def section_of(
    names: Mapping[str, str], given: Mapping[str, Mapping[str, Any]], settings: Settings
) -> dict[str, Any]:
    """`names` has the function that each key names, and `given` the arguments chosen for it."""
    functions = {key: registries.entry(KINDS[key], name) for key, name in names.items()}
    section = {f"{key}_args": written_arguments(f, given[key]) for key, f in functions.items()}
    defaults = functions["policy_loss_fn"].default_args()
    if settings.get(OWN_MODE) and "loss_agg_mode" in defaults:
        written = section["policy_loss_fn_args"] or defaults
        section["policy_loss_fn_args"] = written | {"loss_agg_mode": settings[OWN_MODE]}
    return {**names, **section, "loss_agg_mode": settings.get("loss_agg_mode")}


def _config_with(section: Section) -> Any:
    from trinity.common.config import AlgorithmConfig, Config

    return Config(algorithm=AlgorithmConfig(**section))


def validated(section: Section) -> Any:
    from trinity.common.config_validator import AlgorithmConfigValidator

    config = _config_with(section)
    AlgorithmConfigValidator().validate(config)
    return config.algorithm


def checked(section: Section) -> Any:
    config = _config_with(section)
    config._check_algorithm()
    return config.algorithm

"""The `algorithm` section of a config: as a user writes it, and as Trinity completes it."""

import inspect
from collections.abc import Callable, Collection, Mapping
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


def written_arguments(
    function: Any, given: Mapping[str, Any], left_out: Collection[str]
) -> dict[str, Any] | None:
    """None if nothing departs from the defaults.

    Arguments replace the defaults, so whoever changes one copies the others.
    """
    defaults, parameters = function.default_args(), inspect.signature(function.__init__).parameters
    known = {name: parameter.default for name, parameter in parameters.items()} | defaults
    if all(known.get(name) == value for name, value in given.items()):
        return None
    return {name: value for name, value in defaults.items() if name not in left_out} | {**given}


def section_of(
    names: Mapping[str, str],
    given: Mapping[str, Mapping[str, Any]],
    settings: Settings,
    left_out: Collection[str] = (),
) -> dict[str, Any]:
    """`names` has the function that each key names, and `given` the arguments chosen for it."""
    section = {
        f"{key}_args": written_arguments(registries.entry(KINDS[key], name), given[key], left_out)
        for key, name in names.items()
    }
    return {**names, **section, "loss_agg_mode": settings.get("loss_agg_mode")}


def _config_with(section: Section) -> Any:
    from trinity.common.config import AlgorithmConfig, Config

    return Config(algorithm=AlgorithmConfig(**section))


def by_its_validator(config: Any) -> None:
    from trinity.common.config_validator import AlgorithmConfigValidator

    AlgorithmConfigValidator().validate(config)


def by_its_method(config: Any) -> None:
    config._check_algorithm()


def completed(validate: Callable[[Any], None], section: Section) -> Any:
    config = _config_with(section)
    validate(config)
    return config.algorithm

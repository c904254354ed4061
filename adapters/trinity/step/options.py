"""The settings that a step is tried with."""

from collections.abc import Iterable
from typing import Any

from rlparity.adapters.declaring import varying
from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL
from rlparity.adapters.hardware.verl_workers import LORA
from rlparity.adapters.trinity.drivers import registries
from rlparity.adapters.trinity.drivers.algorithm import KINDS
from rlparity.adapters.trinity.step.algorithms import (
    PENALTY_COEF,
    algorithm_of,
    function_names,
    function_of,
)
from rlparity.adapters.trinity.step.backend import Backend
from rlparity.adapters.trinity.step.config import OF_THE_TRAINER, TASK_TEMPERATURE, has_experts
from rlparity.api import Option, Settings

PATCHED_IN = ("clipb", "clipv")
"""Advantage functions whose inputs the trainer keeps only with a patch from the examples."""
MIXED_OR_PAIRED = ("mix", "mix_chord", "dpo")
TRIED: dict[str, list[Any]] = {
    "trainer_strategy": ["fsdp", "fsdp2"],
    SEQUENCE_PARALLEL: [2],
    "cliprange_value": [0.05],
    "temperature": [0.7],
    "loss_agg_mode": ["seq-mean-token-sum", "seq-mean-token-mean"],
}
"""A switch is tried both ways."""


def trainer_defaults(backend: Backend) -> Settings:
    from trinity.common.config import Config

    config = Config()
    return {
        **{name: getattr(config.trainer, name) for name in OF_THE_TRAINER},
        **backend.defaults(),
        "temperature": config.model.temperature,
        "algorithm_type": config.algorithm.algorithm_type,
        "critic_warmup": 0,
    }


def among(defaults: Settings, names: Iterable[str]) -> dict[str, Option]:
    """Of those that this release has."""
    return {
        name: varying(defaults[name], TRIED.get(name, [False, True]))
        for name in names
        if name in defaults
    }


def argument(algorithm_type: str, key: str, name: str, *values: float) -> Option:
    function = function_of({"algorithm_type": algorithm_type}, key)
    return varying(function.default_args().get(name), values)


def regularisers(algorithm_type: str) -> dict[str, Option]:
    return {
        "kl_coef": argument(algorithm_type, "kl_loss_fn", "kl_coef", 0.5),
        "entropy_coef": argument(algorithm_type, "entropy_loss_fn", "entropy_coef", 0.1),
    }


def _online_types() -> list[str]:
    every = ({"algorithm_type": name} for name in registries.names("algorithm"))
    online = (each for each in every if algorithm_of(each).schema == "experience")
    return [each["algorithm_type"] for each in online if not has_experts(each)]


def _named_by_no_type(key: str) -> Option:
    """None leaves the choice to the type."""
    named = {function_names({"algorithm_type": name})[key] for name in _online_types()}
    left_out = {*named, *PATCHED_IN, *MIXED_OR_PAIRED}
    return Option(None, [name for name in registries.names(KINDS[key]) if name not in left_out])


def algorithm_options(default_type: str) -> dict[str, Option]:
    return {
        "algorithm_type": varying(default_type, _online_types()),
        **{key: _named_by_no_type(key) for key in KINDS if key != "entropy_loss_fn"},
        # A run's own arguments, as JSON. They take the place of the defaults, as in its config.
        **{f"{key}_args": Option(None) for key in KINDS},
        "entropy_loss_fn": Option(None),
        "clip_range_high": argument(default_type, "policy_loss_fn", "clip_range_high", 0.28),
        PENALTY_COEF: argument(default_type, "kl_penalty_fn", "kl_coef", 0.5),
        TASK_TEMPERATURE: Option(None, [0.7]),
    }


def _in_the_trainer(advantage_fn: str) -> bool:
    return bool(registries.entry("advantage", advantage_fn).compute_in_trainer())


def companions() -> dict[str, Settings]:
    types = {True: "rloo", False: "grpo"}
    return {
        **{
            f"advantage_fn={name}": {"algorithm_type": types[_in_the_trainer(str(name))]}
            for name in _named_by_no_type("advantage_fn").values
        },
        "kl_penalty_fn": {PENALTY_COEF: 0.5},  # At its default the penalty is lost in rounding.
        # One penalty meets an algorithm whose advantages are made before the trainer sees them.
        "kl_penalty_fn=k2": {"algorithm_type": "grpo"},
        "kl_loss_fn": {"kl_coef": 0.5},
        LORA: {"kl_coef": 0.5},
        PENALTY_COEF: {"kl_penalty_fn": "k1"},
    }


def is_supported(fixed: Settings, own: Settings) -> bool:
    """A type says whether it has a reference model, and where its advantages are computed."""
    settings = {**fixed, **own}
    algorithm, advantage_fn = algorithm_of(settings), settings.get("advantage_fn")
    needs_reference = {settings.get("kl_loss_fn"), settings.get("kl_penalty_fn")} - {None, "none"}
    if needs_reference and not algorithm.use_reference:
        return False
    if advantage_fn and _in_the_trainer(advantage_fn) != algorithm.compute_advantage_in_trainer:
        return False
    return bool(settings["use_remove_padding"] or settings[SEQUENCE_PARALLEL] == 1)

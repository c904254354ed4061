"""How each range of releases is driven."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from rlparity.adapters.trinity.drivers.callers import actor_step, engine_step
from rlparity.api import Outputs


@cache
def validated_algorithm() -> Any:
    from trinity.common.config import Config
    from trinity.common.config_validator import AlgorithmConfigValidator

    config = Config()
    AlgorithmConfigValidator().validate(config)
    return config.algorithm


@cache
def checked_algorithm() -> Any:
    from trinity.common.config import Config

    config = Config()
    config._check_algorithm()
    return config.algorithm


MODEL = "the model: log-probs and entropies are given"
ENGINE = (MODEL, "verl's engine loop, which sums the micro-batches' losses; one rank")
ACTOR = (
    MODEL,
    "the actor's constructor, optimiser, GPU memory log and backward call; one rank",
    "the choice of micro-batches: each is handed over alone, with use_dynamic_bsz on",
)


@dataclass(frozen=True)
class Era:
    step: Callable[..., Outputs]
    stand_ins: tuple[str, ...]
    default_algorithm: Callable[[], Any]
    """The `algorithm` section of a default config, as Trinity completes it."""
    spare_arguments: int
    """How many arguments `to_data_proto` takes after the pad token: a logger, later a model."""


ERAS = {
    (0, 6): Era(engine_step, ENGINE, validated_algorithm, 2),
    (0, 5, 2): Era(partial(actor_step, by_name=True), ACTOR, validated_algorithm, 2),
    (0, 5, 1): Era(actor_step, ACTOR, validated_algorithm, 2),
    (0, 5): Era(actor_step, ACTOR, validated_algorithm, 1),
    (0,): Era(actor_step, ACTOR, checked_algorithm, 1),
}

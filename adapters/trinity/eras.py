"""How each range of releases is driven."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rlparity.adapters.trinity.drivers.algorithm import by_its_method, by_its_validator, completed
from rlparity.adapters.trinity.drivers.callers import Complete, actor_step, engine_step
from rlparity.adapters.trinity.step import engine
from rlparity.adapters.trinity.step.backend import Backend
from rlparity.adapters.trinity.step.legacy import legacy
from rlparity.api import Outputs

MODEL = "the model: log-probs and entropies are given"
ENGINE = (MODEL, "verl's engine loop, which sums the micro-batches' losses; one rank")
ACTOR = (
    MODEL,
    "the actor's constructor, optimiser, GPU memory log and backward call; one rank",
    "the choice of micro-batches: each is handed over alone, with use_dynamic_bsz on",
)


@dataclass(frozen=True)
class Era:
    caller: Callable[..., Outputs]
    stand_ins: tuple[str, ...]
    validate: Callable[[Any], None]
    """Trinity's own check of the `algorithm` section, which fills its defaults in."""
    spare_arguments: int
    """How many arguments `to_data_proto` takes after the pad token: a logger, later a model."""
    backend: Backend

    @property
    def complete(self) -> Complete:
        return partial(completed, self.validate)

    @property
    def step(self) -> Callable[..., Outputs]:
        return partial(self.caller, complete=self.complete)

    def default_algorithm(self) -> Any:
        return self.complete({})


IN_VERL = legacy("trinity.trainer.verl.verl_trainer", "trinity.trainer.verl.verl_config")
BESIDE_VERL = legacy("trinity.trainer.verl_trainer", "trinity.common.verl_config")
ERAS = {
    (0, 6): Era(engine_step, ENGINE, by_its_validator, 2, engine.BACKEND),
    (0, 5, 2): Era(partial(actor_step, by_name=True), ACTOR, by_its_validator, 2, IN_VERL),
    (0, 5, 1): Era(actor_step, ACTOR, by_its_validator, 2, BESIDE_VERL),
    (0, 5): Era(actor_step, ACTOR, by_its_validator, 1, BESIDE_VERL),
    (0,): Era(actor_step, ACTOR, by_its_method, 1, BESIDE_VERL),
}

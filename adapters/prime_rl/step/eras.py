"""What differs between the releases' steps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rlparity.adapters.prime_rl.step import orchestrating
from rlparity.api import Job, Settings


@dataclass(frozen=True, kw_only=True)
class Era:
    trainer_configs: str
    orchestrator_configs: str
    advantage_config: str | None
    """None once algorithms assign the advantages."""
    ship: Callable[[Job, Settings, Path], orchestrating.Shipment]
    orchestrator: tuple[str, ...]
    """The orchestrator's modules that `ship` runs."""
    needs: tuple[str, ...] = ()
    """Packages that these really use."""
    head: str
    """The setting of the fused head."""
    chunk: int
    """A small value for it."""
    context_parallel: tuple[str, ...] = ()
    """The values of `impl` with which Ulysses runs."""
    has_sft_step: bool = False
    """Before, the SFT trainer's packer cut rows between steps."""


_V4_CONFIGS, _V5_CONFIGS = "prime_rl.orchestrator.config", "prime_rl.configs.orchestrator"
_V4 = Era(
    trainer_configs="prime_rl.trainer.rl.config:RLTrainerConfig",
    orchestrator_configs=_V4_CONFIGS,
    advantage_config="AdvantageConfig",
    ship=partial(orchestrating.in_the_loop, _V4_CONFIGS, "AdvantageConfig"),
    orchestrator=("advantage", "trajectories"),
    head="fused_lm_head_chunk_size",
    chunk=512,
)
_V5 = replace(
    _V4,
    trainer_configs="prime_rl.configs.trainer:TrainerConfig",
    orchestrator_configs=_V5_CONFIGS,
    advantage_config="DefaultAdvantageConfig",
    ship=partial(orchestrating.in_the_loop, _V5_CONFIGS, "DefaultAdvantageConfig"),
    head="fused_lm_head_token_chunk_size",
    chunk=7,
)
_V6 = replace(
    _V5,
    ship=orchestrating.with_modes,
    orchestrator=("train_sink",),
    needs=("verifiers.utils.save_utils",),
    context_parallel=("auto", "custom"),
)
_V7 = replace(
    _V6,
    advantage_config=None,
    ship=partial(orchestrating.with_algorithms, False),
    needs=("verifiers.v1",),
)
_V8 = replace(
    _V7,
    ship=partial(orchestrating.with_algorithms, True),
    context_parallel=("custom",),
    has_sft_step=True,
)
ERAS: dict[tuple[int, ...], Era] = {(0, 4): _V4, (0, 5): _V5, (0, 6): _V6, (0, 7): _V7, (0, 8): _V8}

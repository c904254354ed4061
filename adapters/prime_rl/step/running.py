"""One step in one rank: the orchestrator's sink, the packer, and `train()` up to its optimiser."""

import inspect
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch.distributed as dist
from torch.optim.optimizer import register_optimizer_step_pre_hook

from rlparity.adapters.data_rows import OVERLONG, overlong
from rlparity.adapters.prime_rl.step.configuring import trainer_config
from rlparity.adapters.prime_rl.step.device import OnCpu, attention_restored
from rlparity.adapters.prime_rl.step.eras import Era
from rlparity.adapters.prime_rl.step.orchestrating import Shipment, counts_lengths, send
from rlparity.api import Declined, Job, Settings, Update, gradients_of

_MESHES: dict[tuple[int, int], Any] = {}
"""Kept for the rank's life, since their process groups are."""


class _AtTheOptimiser(Exception):
    """Ends the training loop. It carries the optimiser."""


def take_step(era: Era, job: Job, settings: Settings) -> Update:
    from prime_rl.trainer.rl import train

    with shared_folder(job) as folder:
        config, run_folder = trainer_config(era, job, settings, folder), folder / "run_default"
        shipment = _shipped(era, job, settings, run_folder)
        if not shipment.samples:  # The orchestrator drops an empty batch, so no step is taken.
            return Update({}, shipment.computed)
        if job.rank == 0:
            send(shipment.samples, run_folder, config.rollout_transport)
        return Update(gradients_of(trained(train, job, config)), shipment.computed)


def _shipped(era: Era, job: Job, settings: Settings, folder: Path) -> Shipment:
    if not settings[OVERLONG]:
        return era.ship(job, settings, folder)
    if counts_lengths(settings):
        raise Declined("the tokens that the packer cuts count in a rollout's length")
    shipment = era.ship(overlong(job, "right"), settings, folder)
    kept = {
        name: {row: x[: len(job.rollouts[row].response)] for row, x in rows.items()}
        for name, rows in shipment.computed.items()
    }
    return Shipment(shipment.samples, kept)


def trained(train: Any, job: Job, config: Any) -> list[tuple[str, Any]]:
    """The parameters that the optimiser has, when it is about to step."""
    from prime_rl.trainer.world import reset_world

    new_dims, new_model, models = train.get_parallel_dims, train.setup_model, []

    def kept_dims(layout: Any, *others: Any) -> Any:
        return _MESHES.setdefault((layout.dp_replicate, layout.cp), new_dims(layout, *others))

    def kept_model(layout: Any, *others: Any) -> Any:
        key = train.__name__, layout.model_dump_json(exclude={"seq_len"})
        models.append(job.keep(key, lambda: new_model(layout, *others)))
        job.load(models[0], "policy")
        return models[0]

    def stop(optimiser: Any, *_: Any) -> None:
        raise _AtTheOptimiser(optimiser)

    reset_world()
    try:
        with (
            patch.multiple(train, get_parallel_dims=kept_dims, setup_model=kept_model),
            register_optimizer_step_pre_hook(stop),
            attention_restored(),
            OnCpu(),
        ):
            # Its decorator would destroy the process group.
            inspect.unwrap(train.train)(config)
    except _AtTheOptimiser as reached:
        held = {id(p) for group in reached.args[0].param_groups for p in group["params"]}
        return [(name, p) for name, p in models[0].named_parameters() if id(p) in held]
    raise RuntimeError("train() returned without an optimiser step")


@contextmanager
def shared_folder(job: Job) -> Iterator[Path]:
    """The first rank packs the micro-batches of all, and they read them from files."""
    names = [tempfile.mkdtemp(prefix="step-") if job.rank == 0 else ""]
    dist.broadcast_object_list(names)
    try:
        yield Path(names[0])
    finally:
        if job.rank == 0:
            shutil.rmtree(names[0])

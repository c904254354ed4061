"""One `train_step` of the trainer that Trinity builds from a config."""

from importlib import import_module
from unittest import mock

from rlparity.adapters.hardware import verl_workers
from rlparity.adapters.hardware.sharding import nothing
from rlparity.adapters.hardware.verl_sizes import sizes_of
from rlparity.adapters.hardware.verl_workers import Model, Workers, computed_in
from rlparity.adapters.logged import logged
from rlparity.adapters.trinity.step.backend import Backend
from rlparity.adapters.trinity.step.config import checked_config
from rlparity.adapters.trinity.step.experiences import finished, row_of, sampled_batch
from rlparity.api import Job, Settings, Update

USED_LATER = ("buffer.pipelines.experience_pipeline", "buffer.selector", "utils.monitor")


def prepare(backend: Backend) -> None:
    later = (f"trinity.{name}" for name in USED_LATER)
    verl_workers.install(backend.controller, *backend.workers, *later, packages=("verl", "trinity"))
    import_module(backend.controller).CheckpointMonitor.get_actor = nothing


def take_step(
    backend: Backend, judged: Model, reported: list[str], fixed: Settings, job: Job, own: Settings
) -> Update:
    """`fixed` has the settings that are not options of the target."""
    from trinity.trainer.trainer import get_trainer_wrapper

    settings, controller = {**fixed, **own}, import_module(backend.controller)
    sizes = sizes_of(job, settings)
    config = checked_config(job, settings, sizes, backend.paths(settings, sizes))
    experiences, workers = sampled_batch(job, settings, config), Workers(job, settings, judged)
    # The trainer's batch never leaves `train_step`, except to be measured.
    measure = mock.Mock(wraps=controller.compute_data_metrics)
    with workers.running(), mock.patch.object(controller, "compute_data_metrics", measure):
        trainer = get_trainer_wrapper(config)
        finished(trainer.prepare())
        metrics = finished(trainer.train_step(experiences))
    batch = measure.call_args.kwargs["batch"]
    # Trinity gives the two halves of a pair new ids, and keeps them in order.
    in_order, ids = settings["algorithm_type"] == "dpo", batch.non_tensor_batch["unique_ids"]
    computed = computed_in(
        batch.batch, list(range(len(ids)) if in_order else map(row_of, ids)), job
    )
    computed = {name: x for name, x in computed.items() if name in reported}
    return Update(workers.gradients, computed, logged(metrics))

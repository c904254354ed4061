"""One `train_step` of the trainer that Trinity builds from a config."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from rlparity.adapters.hardware import verl_engine
from rlparity.adapters.trinity.step import cluster
from rlparity.adapters.trinity.step.backend import Backend, Kept, Model
from rlparity.adapters.trinity.step.config import checked_config
from rlparity.adapters.trinity.step.experiences import finished, row_of, sampled_batch
from rlparity.adapters.trinity.step.sizes import SEQUENCE_PARALLEL, sizes_of
from rlparity.api import Job, Settings, Update

LAYOUTS = (
    "trainer_strategy",
    "use_remove_padding",
    "use_dynamic_bsz",
    "enable_gradient_checkpointing",
    "use_fused_kernels",
    SEQUENCE_PARALLEL,
)
"""The options that a worker is built for."""
USES: dict[str, tuple[Model, Any]] = {
    "compute_log_prob": ("actor", "old"),
    "compute_ref_log_prob": ("ref", "ref"),
    "compute_values": ("critic", "old"),
    "infer_batch": ("critic", "old"),
    "update_actor": ("actor", "policy"),
    "update_critic": ("critic", "policy"),
    "train_mini_batch": ("critic", "policy"),
}
"""The model that each method of a worker runs, and the weights that it then has."""
COMPUTED = {
    "old_logp": "old_log_probs",
    "ref_logp": "ref_log_prob",
    "values": "values",
    "advantages": "advantages",
    "returns": "returns",
}


def prepare(backend: Backend) -> None:
    vars(torch).update(compile=lambda function=None, **_: function or (lambda same: same))
    verl_engine.install()
    cluster.install(import_module(backend.controller))
    for module in ("buffer.pipelines.experience_pipeline", "buffer.selector", "utils.monitor"):
        import_module(f"trinity.{module}")
    import_module("transformers.models.qwen2.modeling_qwen2")
    backend.prepare()


def take_step(
    backend: Backend, judged: Model, reported: list[str], fixed: Settings, job: Job, own: Settings
) -> Update:
    """`fixed` has the settings that are not options of the target."""
    from trinity.trainer.trainer import get_trainer_wrapper

    settings, controller = {**fixed, **own}, import_module(backend.controller)
    sizes = sizes_of(job, settings)
    config = checked_config(job, settings, sizes, backend.paths(settings, sizes))
    experiences = sampled_batch(job, settings, config)
    kept = job.keep((job.tied, *(settings[name] for name in LAYOUTS)), Kept)
    gradients: dict[Model, Mapping[str, Tensor]] = {}
    invoke = partial(_invoke, backend, job, kept, gradients)
    # The trainer's batch never leaves `train_step`, except to be measured.
    measure = mock.Mock(wraps=controller.compute_data_metrics)
    with (
        verl_engine.patched_model_class(kept.patches),
        cluster.spawning(controller, partial(backend.worker, kept, sizes), invoke),
        mock.patch.object(controller, "compute_data_metrics", measure),
    ):
        trainer = get_trainer_wrapper(config)
        finished(trainer.prepare())
        finished(trainer.train_step(experiences))
    return Update(
        gradients[judged], _computed(job, settings, reported, measure.call_args.kwargs["batch"])
    )


def _invoke(
    backend: Backend,
    job: Job,
    kept: Kept,
    gradients: dict[Model, Mapping[str, Tensor]],
    worker: Any,
    name: str,
    arguments: list[Any],
    keywords: dict[str, Any],
) -> Any:
    call = partial(getattr(worker, name), *arguments, **keywords)
    if name not in USES:
        return call()
    model, role = USES[name]
    module, optimizer = backend.trained(worker, model)
    weights = role if role != "policy" else job.models if job.second_update else "old"
    if kept.loaded.get(id(module)) != weights:
        verl_engine.load_weights(job, module, role)
        kept.loaded[id(module)] = weights
    if role != "policy":
        return call()
    with verl_engine.gradients_reaching(optimizer, module) as gradients[model]:
        return call()


def _computed(
    job: Job, settings: Settings, reported: list[str], batch: Any
) -> dict[str, dict[int, Tensor]]:
    # Trinity gives the two halves of a pair new ids, and keeps them in order.
    in_order, ids = settings["algorithm_type"] == "dpo", batch.non_tensor_batch["unique_ids"]
    rows = range(len(ids)) if in_order else list(map(row_of, ids))
    lengths = [len(each.response) for each in job.rollouts]
    return {
        name: {
            row: x[: lengths[row]].clone() for row, x in zip(rows, batch.batch[key], strict=True)
        }
        for name, key in COMPUTED.items()
        if key in batch.batch and name in reported
    }

"""verl's workers for one step. They are made anew, around models that the rank keeps."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, partial, partialmethod
from importlib import import_module
from typing import Any, Literal
from unittest import mock

from torch import Tensor

from rlparity.adapters.hardware import (
    flash_attention,
    parameters,
    quick_omegaconf,
    verl_cluster,
    verl_engine,
)
from rlparity.adapters.hardware.sharding import nothing
from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL
from rlparity.api import Job, Settings

STAND_INS = (
    *verl_engine.STAND_INS,
    verl_cluster.STAND_IN,
    "earlier updates: a model is built once, and given the old or the new weights for each call",
    "the optimiser's step, gradient clipping, checkpoints, and the other model's update",
)
NO_CLIPPING = 1e30
Model = Literal["actor", "ref", "critic"]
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
LORA = "lora_rank"
BUILT_FOR = (
    LORA,
    "strategy",
    "trainer_strategy",
    "use_remove_padding",
    "enable_gradient_checkpointing",
    "use_fused_kernels",
    SEQUENCE_PARALLEL,
)
BUILDERS = ("_build_model_optimizer", "_build_critic_model_optimizer")
ENGINE = "verl.workers.engine.fsdp.transformer_impl"
COMPUTED = {
    "old_logp": "old_log_probs",
    "ref_logp": "ref_log_prob",
    "values": "values",
    "advantages": "advantages",
    "returns": "returns",
}
"""The names in verl's batch of what a step works out on the way."""


class Idle:
    """A service that is asked for nothing that training reads."""

    def __getattr__(self, _: str) -> "Idle":
        return self

    def __call__(self, *_: Any, **__: Any) -> "Idle":
        return self


def install(*modules: str, packages: tuple[str, ...] = ("verl",)) -> None:
    """Imports the modules under the stand-ins, and spares them what each step would repeat."""
    quick_omegaconf.install()
    verl_cluster.install_ray()
    verl_engine.install()
    verl_cluster.install()
    import_module("transformers.models.qwen2.modeling_qwen2")
    # verl asks whether a model is among these, which imports the config of each.
    import_module("transformers").AutoModelForImageTextToText._model_mapping.keys()
    for name in modules:
        _import_without_vllm(name)
    loaded = [each for name, each in sys.modules.items() if name.partition(".")[0] in packages]
    verl_engine.give_padding_helpers(*(m for m in loaded if ".dp_" in m.__name__))
    meshes = import_module("torch.distributed.device_mesh")
    replaced = dict.fromkeys(("aggressive_empty_cache", "log_gpu_memory_usage"), nothing) | {
        "FSDPCheckpointManager": nothing,
        "init_device_mesh": cache_by_repr(meshes.init_device_mesh),
        "hf_tokenizer": cache(import_module("verl.utils").hf_tokenizer),
        "hf_processor": nothing,
    }
    for module in (*loaded, meshes):
        vars(module).update({name: replaced[name] for name in replaced if name in vars(module)})


def _import_without_vllm(name: str) -> None:
    """Some workers import it only for the variables of NCCL's that it sets."""
    try:
        import_module(name)
    except ModuleNotFoundError as missing:
        if missing.name != "vllm":
            raise
        flash_attention.module("vllm")
        import_module(name)
        del sys.modules["vllm"]


def cache_by_repr(function: Callable[..., Any]) -> Callable[..., Any]:
    known: dict[str, Any] = {}

    def cached(*given: Any, **named: Any) -> Any:
        if (key := repr((given, named))) not in known:
            known[key] = function(*given, **named)
        return known[key]

    return cached


def float32(*fsdp_configs: str) -> dict[str, Any]:
    return {f"{fsdp}.model_dtype": "fp32" for fsdp in fsdp_configs}


@dataclass
class _Kept:
    """What the steps with one layout share."""

    built: dict[Any, Any] = field(default_factory=dict)
    loaded: dict[int, object] = field(default_factory=dict)
    """The weights that each module holds."""
    patches: dict[str, Any] = field(default_factory=dict)


class Workers:
    def __init__(self, job: Job, settings: Settings, judged: Model) -> None:
        self.job, self.judged = job, judged
        self.kept = job.keep((job.tied, *map(settings.get, BUILT_FOR)), _Kept)
        self.gradients: Mapping[str, Tensor] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        # The engine of 0.7.0 leaves the last step's group set, and that had another layout.
        import_module("verl.utils.ulysses").set_ulysses_sequence_parallel_group(None)
        with ExitStack() as stack:
            stack.enter_context(verl_engine.patched_model_class(self.kept.patches))
            stack.enter_context(verl_cluster.hosted_by(self))
            if engine := getattr(sys.modules.get(ENGINE), "FSDPEngine", None):
                once = partialmethod(_built_once, self.kept, getattr(engine, BUILDERS[0]))
                stack.enter_context(mock.patch.object(engine, BUILDERS[0], once))
            yield

    def make(self, recipe: Any) -> Any:
        worker = recipe.cls(*deepcopy(recipe.args), **deepcopy(recipe.kwargs))
        for name in (name for name in BUILDERS if hasattr(worker, name)):
            setattr(
                worker, name, partial(_built_once, worker, self.kept, getattr(recipe.cls, name))
            )
        worker._build_rollout = lambda **_: (None, None)
        return worker

    def invoke(self, worker: Any, name: str, arguments: list[Any], named: dict[str, Any]) -> Any:
        call = partial(getattr(worker, name), *arguments, **named)
        if name not in USES:
            return call()
        (model, role), job = USES[name], self.job
        if model == "ref" and not any(map(vars(worker).get, ("ref", "ref_module_fsdp"))):
            model, role = "actor", "old"  # Under LoRA. It has to switch the adapters off itself.
        if role == "policy" and model != self.judged:
            return _no_metrics(name)
        module, optimizer = _module_and_optimizer(worker, model)
        weights = role if role != "policy" else job.models if job.second_update else "old"
        if self.kept.loaded.get(id(module)) != weights:
            parameters.load(job, module, role)
            self.kept.loaded[id(module)] = weights
        if role != "policy":
            return call()
        with verl_engine.gradients_reaching(optimizer, module) as self.gradients:
            return call()


def _no_metrics(method: str) -> Any:
    """In the place of the critic's update, of which the actor's needs nothing."""
    if method == "update_critic":
        return import_module("verl").DataProto(meta_info={"metrics": {}})
    tensordicts = import_module("verl.utils.tensordict_utils")
    return tensordicts.get_tensordict({}, {"metrics": {"mfu": [0.0]}})


def _built_once(owner: Any, kept: _Kept, build: Any, *given: Any, **named: Any) -> Any:
    """`owner` is an engine, or a worker from before there were any."""
    is_ref = owner.engine_config.forward_only if hasattr(owner, "engine_config") else None
    key = type(owner), is_ref, named.get("role")
    if key not in kept.built:
        before = dict(vars(owner))
        result = build(owner, *given, **named)
        kept.built[key] = (
            result,
            {k: x for k, x in vars(owner).items() if x is not before.get(k, ())},
        )
    result, attributes = kept.built[key]
    vars(owner).update(attributes)
    return result


def _module_and_optimizer(worker: Any, model: Model) -> tuple[Any, Any]:
    if engine := getattr(getattr(worker, model, worker), "engine", None):
        return engine.module, engine.optimizer
    module = worker.critic_module if model == "critic" else getattr(worker, f"{model}_module_fsdp")
    return module, getattr(worker, f"{model}_optimizer", None)


def computed_in(batch: Any, rows: list[int], job: Job) -> dict[str, dict[int, Tensor]]:
    """`rows` says which of the job's each row of the batch is."""
    lengths = [len(each.response) for each in job.rollouts]
    return {
        name: {row: x[: lengths[row]].clone() for row, x in zip(rows, batch[key], strict=True)}
        for name, key in COMPUTED.items()
        if key in batch
    }

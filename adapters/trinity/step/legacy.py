"""The trainer before 0.6, on Trinity's own FSDP workers."""

from copy import deepcopy
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from typing import Any

from rlparity.adapters.hardware import verl_engine
from rlparity.adapters.trinity.step.backend import Backend, Kept, Model
from rlparity.adapters.trinity.step.config import Paths, float32, nested
from rlparity.adapters.trinity.step.sizes import Sizes
from rlparity.api import Settings

POLICY = "actor_rollout_ref"
MICRO_BATCHES = (
    f"{POLICY}.actor.ppo_micro_batch_size_per_gpu",
    f"{POLICY}.ref.log_prob_micro_batch_size_per_gpu",
    "critic.ppo_micro_batch_size_per_gpu",
)
PLACES = {
    "use_remove_padding": (f"{POLICY}.model", "critic.model"),
    "enable_gradient_checkpointing": (f"{POLICY}.model", "critic.model"),
    "use_fused_kernels": (f"{POLICY}.model",),
    "balance_batch": ("trainer",),
    "critic_warmup": ("trainer",),
    "cliprange_value": ("critic",),
}
"""Where each option is in `trainer.trainer_config`."""


def _prepare() -> None:
    from trinity.trainer.verl import dp_actor, fsdp_workers
    from verl.workers.actor import dp_actor as verl_actor
    from verl.workers.critic import dp_critic

    verl_engine.give_padding_helpers(dp_actor, verl_actor, dp_critic)
    fsdp_workers.FSDPCheckpointManager = lambda **_: None


@cache
def _defaults(schema: str) -> Settings:
    config = import_module(schema).veRLConfig()
    return {name: attrgetter(f"{places[0]}.{name}")(config) for name, places in PLACES.items()}


def _paths(settings: Settings, sizes: Sizes) -> Paths:
    # Trinity doubles the micro-batch of DPO, which it counts in pairs.
    micro_batch = sizes.micro_batch // (2 if settings["algorithm_type"] == "dpo" else 1)
    verl = {
        **float32(
            *(f"{k}.fsdp_config" for k in (f"{POLICY}.actor", f"{POLICY}.ref", "critic.model"))
        ),
        **dict.fromkeys(MICRO_BATCHES, micro_batch),
        **{f"{place}.{k}": settings[k] for k in PLACES if k in settings for place in PLACES[k]},
        f"{POLICY}.model.fused_kernel_options.impl_backend": "torch",
        "critic.forward_micro_batch_size_per_gpu": micro_batch,
    }
    return {"trainer.trainer_config": nested(verl)}


def _worker(kept: Kept, _: Sizes, role: str, recipe: Any) -> Any:
    """A new one, whose model and optimiser are built only the first time."""
    worker = recipe.cls(*deepcopy(recipe.args), **deepcopy(recipe.kwargs))
    name = "_build_critic_model_optimizer" if role == "critic" else "_build_model_optimizer"
    build, before = getattr(worker, name), {*vars(worker), name}

    def built_once(*arguments: Any, **keywords: Any) -> Any:
        if role not in kept.built:
            result = build(*arguments, **keywords)
            kept.built[role] = result, {k: x for k, x in vars(worker).items() if k not in before}
        result, attributes = kept.built[role]
        vars(worker).update(attributes)
        return result

    setattr(worker, name, built_once)
    return worker


def _trained(worker: Any, model: Model) -> tuple[Any, Any]:
    module = worker.critic_module if model == "critic" else getattr(worker, f"{model}_module_fsdp")
    return module, getattr(worker, f"{model}_optimizer", None)


def legacy(controller: str, schema: str) -> Backend:
    """From the modules of the trainer and of `veRLConfig`."""
    return Backend(
        controller=controller,
        prepare=_prepare,
        defaults=partial(_defaults, schema),
        paths=_paths,
        worker=_worker,
        trained=_trained,
        stand_in="the workers' checkpoint managers; models are built once, and kept",
    )

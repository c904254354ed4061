"""The trainer of 0.6, on the engine workers of verl 0.8 and later."""

from copy import deepcopy
from functools import cache
from importlib import import_module
from typing import Any

from rlparity.adapters.trinity.step.backend import Backend, Kept, Model
from rlparity.adapters.trinity.step.config import NO_CLIPPING, Paths, float32, nested
from rlparity.adapters.trinity.step.sizes import Sizes
from rlparity.api import Settings

CONTROLLER = "trinity.trainer.verl.trainer"


def _prepare() -> None:
    """Reading the tokenizer again would take longer than the step."""
    from verl.workers.config import model

    for module in (import_module(CONTROLLER), model):
        for name in ("hf_tokenizer", "hf_processor"):
            setattr(module, name, cache(getattr(module, name)))


@cache
def _defaults() -> Settings:
    from trinity.common.config import Config
    from trinity.trainer.verl.config import build_verl_config

    config = Config()
    verl = build_verl_config(config)
    return {
        "use_remove_padding": config.trainer.use_remove_padding,
        "balance_batch": config.trainer.balance_batch,
        "bypass_old_logprobs": config.algorithm.bypass_old_logprobs,
        "enable_gradient_checkpointing": verl.model.enable_gradient_checkpointing,
        "use_fused_kernels": verl.model.use_fused_kernels,
        "cliprange_value": verl.critic.cliprange_value,
    }


def _paths(given: Settings, sizes: Sizes) -> Paths:
    settings = {**_defaults(), **given}
    verl = {
        **float32("actor.fsdp_config", "ref.fsdp_config", "critic.fsdp"),
        "model.enable_gradient_checkpointing": settings["enable_gradient_checkpointing"],
        "model.use_fused_kernels": settings["use_fused_kernels"],
        "model.fused_kernel_options.impl_backend": "torch",
        "critic.cliprange_value": settings["cliprange_value"],
        "critic.optim.clip_grad": NO_CLIPPING,
    }
    if not settings["use_dynamic_bsz"]:
        verl |= {
            f"{k}.ppo_micro_batch_size_per_gpu": sizes.micro_batch for k in ("actor", "critic")
        }
        verl |= {
            f"{k}.log_prob_micro_batch_size_per_gpu": sizes.micro_batch for k in ("ref", "rollout")
        }
    return {
        "trainer.trainer_config": nested(verl),
        "trainer.use_remove_padding": settings["use_remove_padding"],
        "trainer.balance_batch": settings["balance_batch"],
        "trainer.critic_warmup": settings["critic_warmup"],
        "algorithm.bypass_old_logprobs": settings["bypass_old_logprobs"],
    }


def _training_workers(worker: Any) -> list[Any]:
    return [worker] if hasattr(worker, "engine") else list(filter(None, [worker.actor, worker.ref]))


def _worker(kept: Kept, sizes: Sizes, role: str, recipe: Any) -> Any:
    if role not in kept.built:
        kept.built[role] = recipe.cls(*deepcopy(recipe.args), **deepcopy(recipe.kwargs))
        return kept.built[role]
    worker = kept.built[role]
    worker.init_model = worker.reset = lambda: None
    latest = {"max_token_len": sizes.token_budget, "micro_batch_size": sizes.micro_batch}
    for config in (each.engine_config for each in _training_workers(worker)):
        for name, size in latest.items():
            # A size that Trinity never passed on stays unset.
            for key in (f"{name}_per_gpu", f"infer_{name}_per_gpu"):
                setattr(config, key, getattr(config, key) and size)
    return worker


def _trained(worker: Any, model: Model) -> tuple[Any, Any]:
    engine = (worker if model == "critic" else getattr(worker, model)).engine
    return engine.module, engine.optimizer


BACKEND = Backend(
    controller=CONTROLLER,
    prepare=_prepare,
    defaults=_defaults,
    paths=_paths,
    worker=_worker,
    trained=_trained,
    stand_in="starting the workers anew: they are kept, and given each step's batch sizes",
)

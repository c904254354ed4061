"""The trainer before 0.6, on Trinity's own FSDP workers."""

from functools import cache, partial
from importlib import import_module
from operator import attrgetter

from rlparity.adapters.hardware.verl_sizes import Sizes
from rlparity.adapters.hardware.verl_workers import float32
from rlparity.adapters.trinity.step.backend import Backend
from rlparity.adapters.trinity.step.config import Paths, nested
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


def legacy(controller: str, schema: str) -> Backend:
    """From the modules of the trainer and of `veRLConfig`."""
    return Backend(
        controller=controller,
        workers=(
            "trinity.trainer.verl.fsdp_workers",
            "trinity.trainer.verl.dp_actor",
            "verl.workers.critic",
        ),
        defaults=partial(_defaults, schema),
        paths=_paths,
    )

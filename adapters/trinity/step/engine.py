"""The trainer of 0.6, on the engine workers of verl 0.8 and later."""

from functools import cache

from rlparity.adapters.hardware.verl_sizes import Sizes
from rlparity.adapters.hardware.verl_workers import NO_CLIPPING, float32
from rlparity.adapters.trinity.step.backend import Backend
from rlparity.adapters.trinity.step.config import Paths, nested
from rlparity.api import Settings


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
        "actor.fsdp_config.mixed_precision.param_dtype": "fp32",  # It casts adapters to that.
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


BACKEND = Backend(
    controller="trinity.trainer.verl.trainer",
    workers=("trinity.trainer.verl.workers", "verl.workers.engine_workers"),
    defaults=_defaults,
    paths=_paths,
)

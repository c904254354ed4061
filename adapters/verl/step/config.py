"""The config of a run whose one step is the job, composed by Hydra from verl's own files."""

import pickle
from functools import cache
from typing import Any

from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL, Sizes
from rlparity.adapters.hardware.verl_workers import LORA, NO_CLIPPING, float32
from rlparity.adapters.verl.drivers import shipped
from rlparity.adapters.verl.step import teacher
from rlparity.api import Job, Settings
from rlparity.configs import tiny_checkpoint
from rlparity.families import lora

POLICY = "actor_rollout_ref"
ACTOR, ROLLOUT = f"{POLICY}.actor", f"{POLICY}.rollout"
CORRECTION = "algorithm.rollout_correction"
ACTOR_SECTIONS = (
    *(f"{POLICY}.model", ACTOR, f"{ACTOR}.policy_loss"),
    *("algorithm", "algorithm.kl_ctrl", CORRECTION, ROLLOUT, "trainer"),
)
CRITIC_SECTIONS = ("critic.model", "critic", "algorithm", "algorithm.kl_ctrl", "trainer")
OF_BOTH_MODELS = ("strategy", "use_remove_padding", "use_dynamic_bsz", SEQUENCE_PARALLEL)
LAID_OUT_IN = (f"{POLICY}.model", ACTOR, "critic", "critic.model", "critic.fsdp")
WORKERS = "use_legacy_worker_impl"
REWARD_KEYS = ("first", "second")


@cache
def path_of(name: str, sections: tuple[str, ...]) -> str | None:
    """In the first of the sections that has the setting, in this release."""
    return next((f"{each}.{name}" for each in sections if name in _section(each)), None)


def default_of(path: str) -> Any:
    from omegaconf import OmegaConf

    return OmegaConf.select(_composed(), path)


def _section(path: str) -> dict[str, Any]:
    try:
        return shipped.section(path)
    except KeyError:
        return {}


@cache
def _composed() -> Any:
    from hydra import compose, initialize_config_module

    with initialize_config_module("verl.trainer.config", version_base=None):
        return compose("ppo_trainer")


@cache
def pickled_defaults() -> bytes:
    """The quickest way to copy them."""
    return pickle.dumps(_composed())


def run_config(job: Job, settings: Settings, sizes: Sizes, sections: tuple[str, ...]) -> Any:
    from omegaconf import OmegaConf

    config = pickle.loads(pickled_defaults())
    chosen = {path_of(name, sections) or name: value for name, value in settings.items()}
    # The two models share the ranks and the batch sizes, so they are laid out alike.
    for name in (name for name in OF_BOTH_MODELS if name in settings):
        places = (path_of(name, (each,)) for each in LAID_OUT_IN)
        chosen |= dict.fromkeys(filter(None, places), settings[name])
    paths = _on_a_cpu() | _of_the_job(job, sizes, settings) | chosen | _needed_beside(settings)
    for path, value in paths.items():
        OmegaConf.update(config, path, value, force_add=True)
    return config


def _on_a_cpu() -> dict[str, Any]:
    critic = "critic.fsdp" if _section("critic.fsdp") else "critic.model.fsdp_config"
    clips = [f"{each}.grad_clip" for each in (ACTOR, "critic")]
    clips += [
        f"{k}.optim.clip_grad" for k in (ACTOR, "critic") if "clip_grad" in _section(f"{k}.optim")
    ]
    return {
        **float32(f"{ACTOR}.fsdp_config", f"{POLICY}.ref.fsdp_config", critic),
        **dict.fromkeys(clips, NO_CLIPPING),
        f"{ROLLOUT}.name": "vllm",
        f"{ROLLOUT}.tensor_model_parallel_size": 1,
        "trainer.logger": [],
        "trainer.val_before_train": False,
        "trainer.resume_mode": "disable",
    }


def _of_the_job(job: Job, sizes: Sizes, settings: Settings) -> dict[str, Any]:
    samples = group_size(job)
    paths = {
        f"{POLICY}.model.path": tiny_checkpoint(job.tied),
        "critic.model.path": tiny_checkpoint(job.tied),
        "trainer.n_gpus_per_node": job.ranks,
        "data.max_prompt_length": sizes.prompt,
        "data.max_response_length": sizes.response,
        "data.train_batch_size": sizes.rows // samples,
        f"{ROLLOUT}.n": samples,
        f"{ACTOR}.ppo_mini_batch_size": sizes.rows // samples,
    }
    if settings.get("distillation.enabled"):
        paths |= teacher.pool(tiny_checkpoint(job.tied))
    budgets = (f"{ACTOR}.ppo_max_token_len_per_gpu", "critic.ppo_max_token_len_per_gpu")
    counts = (f"{ACTOR}.ppo", "critic.ppo", f"{ROLLOUT}.log_prob", f"{POLICY}.ref.log_prob")
    paths |= {f"{each}_micro_batch_size_per_gpu": sizes.micro_batch for each in counts}
    return paths | (
        dict.fromkeys(budgets, sizes.token_budget) if settings["use_dynamic_bsz"] else {}
    )


def group_size(job: Job) -> int:
    return sum(each.group == job.rollouts[0].group for each in job.rollouts)


def _needed_beside(settings: Settings) -> dict[str, Any]:
    """What verl's docs and examples set along with a setting."""
    estimator, paths = settings.get("adv_estimator", ""), dict[str, Any]()
    if estimator == "gdpo":
        paths["algorithm.gdpo_reward_keys"] = list(REWARD_KEYS)
    if estimator.endswith("token_baseline") and path_of("calculate_sum_pi_squared", (ACTOR,)):
        paths[f"{ACTOR}.calculate_sum_pi_squared"] = True
    if settings.get("rollout_is") or settings.get("bypass_mode"):
        paths[f"{ROLLOUT}.calculate_log_probs"] = True
    if settings.get(LORA):
        paths |= adapters_of(f"{POLICY}.model")
        paths[f"{ROLLOUT}.name"] = "sglang"  # Or it would ask vLLM which ranks it serves.
    return paths | (_for_the_engine_of_0_7(settings) if settings.get(WORKERS) == "disable" else {})


def adapters_of(model: str) -> dict[str, Any]:
    return {f"{model}.{LORA}": lora.RANK, f"{model}.lora_alpha": lora.ALPHA}


def _for_the_engine_of_0_7(settings: Settings) -> dict[str, Any]:
    """It reads its layout from other keys, and puts no value head on a language model."""
    critic = "critic.model"
    return {
        **{f"{k}.fsdp_config.strategy": settings["strategy"] for k in (ACTOR, f"{POLICY}.ref")},
        f"{critic}.fsdp_config.{SEQUENCE_PARALLEL}": settings[SEQUENCE_PARALLEL],
        f"{critic}.override_config.architectures": ["Qwen2ForTokenClassification"],
        f"{critic}.override_config.num_labels": 1,
        f"{critic}.override_config.classifier_dropout": 0.0,
    }

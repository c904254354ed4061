"""A whole config for one job, completed and checked by Trinity's own validators."""

import tempfile
from collections.abc import Mapping
from functools import cache, reduce
from pathlib import Path
from typing import Any

from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL, Sizes
from rlparity.adapters.hardware.verl_workers import LORA, NO_CLIPPING
from rlparity.adapters.trinity.step.algorithms import algorithm_of, algorithm_section
from rlparity.api import Job, Settings
from rlparity.configs import tiny_checkpoint
from rlparity.families import lora

Paths = Mapping[str, Any]
"""Values by dotted path."""
TASK_TEMPERATURE = "rollout_args.temperature"
EXPERT_DATA = "sft_dataset"
OF_THE_TRAINER = (
    "trainer_strategy",
    "use_dynamic_bsz",
    "fix_actor_microbatch_loss_scale",
    SEQUENCE_PARALLEL,
)


def nested(paths: Paths) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, value in paths.items():
        *parents, name = path.split(".")
        reduce(lambda node, key: node.setdefault(key, {}), parents, tree)[name] = value
    return tree


@cache
def _run_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="trinity-"))


def has_experts(settings: Settings) -> bool:
    return bool(algorithm_of(settings).default_config()["sample_strategy"] == "mix")


def _mix_sizes(settings: Settings, sizes: Sizes) -> Settings:
    """A mix is told the batch sizes again among its arguments, as in its tutorial."""
    return {
        "use_dynamic_bsz": settings["use_dynamic_bsz"],
        "ppo_mini_batch_size": sizes.rows,
        "ppo_micro_batch_size_per_gpu": sizes.micro_batch,
        "ngpus_trainer": sizes.replicas,
        "train_batch_size_usual": sizes.rows // 2,
        "train_batch_size_expert": sizes.rows // 2,
    }


def checked_config(job: Job, settings: Settings, sizes: Sizes, of_the_era: Paths) -> Any:
    """No dataset is ever opened, so any path will do for one."""
    from trinity.common import config as schema
    from trinity.common.constants import SyncMethod

    folder, mixed = _run_folder(), has_experts(settings)
    section = algorithm_section(settings, _mix_sizes(settings, sizes) if mixed else {})
    config = schema.Config(algorithm=schema.AlgorithmConfig(**section))
    explores, data = algorithm_of(settings).schema == "experience", str(folder / "data")
    paths = {
        "mode": "both" if explores else "train",
        "checkpoint_root_dir": str(folder),
        "continue_from_checkpoint": True,
        "ignore_validator_suggestions": True,  # They are about the GPU's memory.
        "trainer.save_interval": 1,  # SFT and DPO refuse the default, 0.
        "cluster.node_num": 1,
        "cluster.gpu_per_node": job.ranks + explores,
        "synchronizer.sync_method": SyncMethod.CHECKPOINT,
        "model.model_path": tiny_checkpoint(job.tied),
        "model.max_prompt_tokens": sizes.prompt,
        "model.max_response_tokens": sizes.response,
        "buffer.train_batch_size": sizes.rows,
        "trainer.max_token_len_per_gpu": sizes.token_budget,
        "trainer.grad_clip": NO_CLIPPING,
        "algorithm.optimizer.clip_grad": NO_CLIPPING,
        **{f"trainer.{name}": settings[name] for name in OF_THE_TRAINER if name in settings},
    }
    if "temperature" in settings:
        paths["model.temperature"] = settings["temperature"]
    if settings.get(LORA):
        shape = {"lora_rank": lora.RANK, "lora_alpha": lora.ALPHA}
        paths["model.lora_configs"] = [schema.LoRAConfig(name="lora", **shape)]
    if explores:
        paths["buffer.explorer_input.taskset"] = schema.TasksetConfig(path=data)
        paths[f"buffer.explorer_input.taskset.{TASK_TEMPERATURE}"] = settings.get(TASK_TEMPERATURE)
    else:
        paths["buffer.trainer_input.experience_buffer"] = schema.ExperienceBufferConfig(path=data)
    if mixed:
        expert = schema.ExperienceBufferConfig(name=EXPERT_DATA, path=data, schema_type="sft")
        paths["buffer.trainer_input.auxiliary_buffers"] = {EXPERT_DATA: expert}
    for path, value in (paths | dict(of_the_era)).items():
        *parents, name = path.split(".")
        setattr(reduce(getattr, parents, config), name, value)
    config.check_and_update()
    return config

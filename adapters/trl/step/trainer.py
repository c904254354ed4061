"""What runs in each rank: GRPOTrainer's `train()`, with the job's rollouts as its generation."""

import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from rlparity.adapters.hardware import sharding
from rlparity.adapters.trl.step import machine
from rlparity.adapters.trl.step.generation import Generation, given_reward
from rlparity.adapters.trl.step.launching import launched_with
from rlparity.api import Declined, Job, Settings, Update

STAND_INS = (
    "earlier updates: the policy's weights are loaded, again between two steps of num_iterations=2",
    "AdamW and gradient clipping: an optimiser that only records its gradient",
)


def step(job: Job, settings: Settings) -> Update:
    if machine.head_needs_triton():
        raise Declined("this release computes log-probs only in a Triton kernel, which needs a GPU")
    _require_a_defined_step(job, settings)
    generation = Generation(job)
    launch = launched_with(settings["accelerate_config"], _accumulation(job))
    with launch, tempfile.TemporaryDirectory() as folder:
        trainer = _trainer(job, generation, _config(job, settings, generation.group_size, folder))
        trainer.train()
        return Update(sharding.recorded(trainer.model_wrapped), generation.computed)


def _accumulation(job: Job) -> int:
    return len(job.rollouts) // job.ranks // job.micro_batch


def _require_a_defined_step(job: Job, settings: Settings) -> None:
    share, left_over = divmod(len(job.rollouts), job.ranks)
    if left_over or share % job.micro_batch:
        raise Declined("GRPOConfig makes a generation of equal micro-batches")
    # The function targets of these two are exempt from `split` for the same reasons.
    if settings["loss_type"] == "bnpo" and job.micro_batch < len(job.rollouts):
        raise Declined("bnpo divides by each micro-batch's own tokens, as GRPOConfig says")
    if settings["top_entropy_quantile"] < 1 and job.micro_batch < share:
        raise Declined("the quantile is taken within each micro-batch")


def _trainer(job: Job, generation: Generation, config: Any) -> Any:
    import datasets
    import transformers
    import trl

    class Moving(transformers.TrainerCallback):
        def on_step_begin(self, _: Any, state: Any, *__: Any, **___: Any) -> None:
            sharding.load(job, trainer.model_wrapped, "policy" if state.global_step else "old")

    checkpoint = partial(_initial_checkpoint, job)
    tokenizer = partial(transformers.AutoTokenizer.from_pretrained, job.tokenizer_folder)
    trainer = trl.GRPOTrainer(
        model=str(job.keep(("checkpoint", job.tied), checkpoint)),
        reward_funcs=given_reward,
        args=config,
        train_dataset=datasets.Dataset.from_dict({"prompt": generation.prompts()}),
        processing_class=job.keep("tokenizer", tokenizer),
        rollout_func=generation.rollout,
        callbacks=[Moving()],
    )
    trainer.optimizer_cls_and_kwargs = sharding.Recorder, {}
    trainer.remove_callback(transformers.PrinterCallback)
    score = trainer._generate_and_score_completions
    trainer._generate_and_score_completions = generation.noting(score)
    return trainer


def _initial_checkpoint(job: Job) -> Path:
    """With the reference model's weights, which the trainer then loads and shards by itself."""
    from safetensors.torch import load_file, save_file

    folder = Path(shutil.copytree(job.model_folder, tempfile.mkdtemp(), dirs_exist_ok=True))
    file, weights = "model.safetensors", job.weights("ref")
    saved = {name: weights[name] for name in load_file(job.model_folder / file)}
    save_file(saved, folder / file, metadata={"format": "pt"})
    return folder


def _config(job: Job, settings: Settings, group_size: int, folder: str) -> Any:
    import trl

    chosen, updates = dict(settings), 2 if job.second_update else 1
    attention, launcher = chosen.pop("attn_implementation"), chosen.pop("accelerate_config")
    return trl.GRPOConfig(
        **chosen,
        model_init_kwargs={"attn_implementation": attention} if attention else None,
        num_generations=group_size,
        per_device_train_batch_size=job.micro_batch,
        gradient_accumulation_steps=_accumulation(job),
        num_iterations=updates,
        max_steps=updates,
        max_grad_norm=0.0,
        use_cpu=launcher is None,
        bf16=False,
        vllm_mode="colocate",
        output_dir=folder,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )

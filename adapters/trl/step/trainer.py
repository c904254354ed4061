"""What runs in each rank: GRPOTrainer's `train()`, with the job's rollouts as its generation."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

from torch import Tensor

from rlparity.api import Declined, Job, Settings, Update, gradients_of

LOG_PROBS = {"old_logp": "old_per_token_logps", "ref_logp": "ref_per_token_logps"}


class NoEngine:
    """In place of vLLM. The trainer only sends it weights, since `rollout_func` generates."""

    return_sampling_mask = False

    def __init__(self, **_: Any) -> None: ...

    def sync_weights(self) -> None: ...


def prepare() -> None:
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"  # `rollout_func` warns that it is experimental.
    import torch._dynamo  # noqa: F401  An optimiser would import it in each rank.
    import transformers.models.qwen2.modeling_qwen2  # noqa: F401
    from trl.trainer import grpo_trainer

    grpo_trainer.VLLMGeneration = NoEngine


class Generation:
    """A prompt is its group's number, so the trainer's own sampler deals the rows out."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.group_size = sum(each.group == job.rollouts[0].group for each in job.rollouts)
        self.rows: list[int] = []
        self.computed: dict[str, dict[int, Tensor]] = {}

    def prompts(self) -> list[str]:
        return [str(group) for group in range(len(self.job.rollouts) // self.group_size)]

    def rollout(self, prompts: list[str], trainer: Any) -> dict[str, Any]:
        # A group may go on from one rank to the next.
        places, size = enumerate(prompts, self.job.rank * len(prompts)), self.group_size
        self.rows = [int(prompt) * size + place % size for place, prompt in places]
        own = [self.job.rollouts[row] for row in self.rows]
        return {
            "prompt_ids": [each.prompt.tolist() for each in own],
            "completion_ids": [each.response.tolist() for each in own],
            "logprobs": [each.rollout_logp.tolist() for each in own] if trainer.use_vllm else None,
            "env_mask": [each.mask.long().tolist() for each in own],
            "reward": [each.reward for each in own],
        }

    def noting(self, score: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """The trainer's scoring of completions, whose results are also kept in `computed`."""

        def scored(inputs: Any) -> Any:
            batch = score(inputs)
            mask = batch["completion_mask"] * batch["tool_mask"]
            fields = {"mask": mask, "advantages": batch["advantages"][:, None].expand_as(mask)}
            fields |= {name: batch[key] for name, key in LOG_PROBS.items() if key in batch}
            lengths = {row: len(self.job.rollouts[row].response) for row in self.rows}
            self.computed = {
                name: {row: x[n, : lengths[row]].float() for n, row in enumerate(self.rows)}
                for name, x in fields.items()
            }
            return batch

        return scored


def given_reward(reward: list[float], **_: Any) -> list[float]:
    return reward


def step(job: Job, settings: Settings) -> Update:
    import datasets
    import transformers
    import trl

    _require_a_defined_step(job, settings)
    generation, gradients = Generation(job), []

    class Updates(transformers.TrainerCallback):  # type: ignore[misc]
        def on_pre_optimizer_step(self, *_: Any, model: Any, **__: Any) -> None:
            gradients.append(gradients_of(model.named_parameters()))

        def on_step_end(self, *_: Any, model: Any, **__: Any) -> None:
            job.load(model, "policy")

    load_tokenizer = transformers.AutoTokenizer.from_pretrained
    with tempfile.TemporaryDirectory() as folder:
        trainer = trl.GRPOTrainer(
            model=str(job.model_folder),
            reward_funcs=given_reward,
            args=_config(job, settings, generation.group_size, folder),
            train_dataset=datasets.Dataset.from_dict({"prompt": generation.prompts()}),
            processing_class=job.keep("tokenizer", lambda: load_tokenizer(job.tokenizer_folder)),
            rollout_func=generation.rollout,
            callbacks=[Updates()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        if trainer.ref_model is not None:
            job.load(trainer.ref_model, "ref")
        score = trainer._generate_and_score_completions
        trainer._generate_and_score_completions = generation.noting(score)
        trainer.train()
    return Update(gradients[-1], generation.computed)


def _require_a_defined_step(job: Job, settings: Settings) -> None:
    share, left_over = divmod(len(job.rollouts), job.ranks)
    if left_over or share % job.micro_batch:
        raise Declined("GRPOConfig makes a generation of equal micro-batches")
    # The function targets of these two are exempt from `split` for the same reasons.
    if settings["loss_type"] == "bnpo" and job.micro_batch < len(job.rollouts):
        raise Declined("bnpo divides by each micro-batch's own tokens, as GRPOConfig says")
    if settings["top_entropy_quantile"] < 1 and job.micro_batch < share:
        raise Declined("the quantile is taken within each micro-batch")


def _config(job: Job, settings: Settings, group_size: int, folder: str) -> Any:
    import trl

    chosen, updates = dict(settings), 2 if job.second_update else 1
    attention = chosen.pop("attn_implementation")
    return trl.GRPOConfig(
        **chosen,
        model_init_kwargs={"attn_implementation": attention} if attention else None,
        num_generations=group_size,
        per_device_train_batch_size=job.micro_batch,
        gradient_accumulation_steps=len(job.rollouts) // job.ranks // job.micro_batch,
        num_iterations=updates,
        max_steps=updates,
        max_grad_norm=0.0,
        optim="sgd",
        use_cpu=True,
        bf16=False,
        vllm_mode="colocate",
        output_dir=folder,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
